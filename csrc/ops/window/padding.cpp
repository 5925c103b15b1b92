#include <vector>

#include "ops/base/names.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {

Padding parse_padding(Name op, Name name) {
  static const std::vector<Named<Padding>> kNames{{"valid", Padding::kValid},
                                                  {"same", Padding::kSame},
                                                  {"same_lower", Padding::kSameLower},
                                                  {"causal", Padding::kCausal}};
  return parse_name(op, "padding", name, kNames);
}

std::pair<c10::SymInt, c10::SymInt> named_pads(Padding padding,
                                               const c10::SymInt& size,
                                               const c10::SymInt& span,
                                               const c10::SymInt& stride) {
  // What is not positive is refused later.
  if (padding == Padding::kValid || TORCH_GUARD_OR_FALSE(span.sym_lt(1)) ||
      TORCH_GUARD_OR_FALSE(stride.sym_lt(1))) {
    return {0, 0};
  }
  c10::SymInt total = span - 1;
  if (padding == Padding::kCausal) {
    return {total, 0};
  }
  if (stride.maybe_as_int() != 1) {
    total = total - (TORCH_GUARD_OR_FALSE(size.sym_eq(0)) ? stride - 1 : (size - 1) % stride);
    // Only where it matters, since a symbolic max ties an exported program to one remainder.
    total = TORCH_STATICALLY_KNOWN_TRUE(span.sym_ge(stride)) ? total : total.max(0);
  }
  const c10::SymInt less = total / 2;
  return padding == Padding::kSame ? std::pair(less, total - less) : std::pair(total - less, less);
}

c10::List<int64_t> flatten_pairs(Name op, const c10::IValue& padding, size_t count) {
  const c10::ArrayRef<c10::IValue> pairs = padding.toListRef();
  bool fits = pairs.size() == count;
  c10::List<int64_t> flat;
  flat.reserve(2 * pairs.size());
  for (const c10::IValue& pair : pairs) {
    const c10::ArrayRef<c10::IValue> pads =
        pair.isList() ? pair.toListRef() : pair.toTupleRef().elements().asArrayRef();
    fits = fits && pads.size() == 2;
    for (const c10::IValue& pad : pads) {
      flat.push_back(pad.toInt());
    }
  }
  EVOX_CHECK(ValueError, fits, op, "padding is ", padding, ", expected ", count,
             " (low, high) pairs");
  return flat;
}

}  // namespace evox_ops::ops
