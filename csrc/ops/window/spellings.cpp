// reduce_window and rolling with the Python functions' own spellings, for scripts and for entries.
// Graphs cannot hold a list of pairs, so these operators only respell a call and pass it on.

#include <string>
#include <utility>
#include <vector>

#include "ops/base/registration.h"
#include "ops/rolling/rolling.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {
namespace {

constexpr size_t kPaddingPosition = 5;

bool is_pairs(const c10::IValue& padding) {
  return padding.isList() && !padding.isIntList();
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

void respell_reduce_window(const c10::OperatorHandle& op, Stack* stack) {
  static const auto kNamed = find_overload("reduce_window", "named");
  static const auto kTensorNamed = find_overload("reduce_window", "Tensor_named");
  static const auto kFlat = find_overload("reduce_window", "");
  static const auto kTensorFlat = find_overload("reduce_window", "Tensor");
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  const auto arguments = stack->end() - std::ssize(parameters);
  const bool has_tensor_init = arguments[1].isTensor();
  // A kernel regroups whether or not it is promised that it may, and this place is `fuse`'s.
  stack->back() = true;
  if (arguments[kPaddingPosition].isString()) {
    (has_tensor_init ? kTensorNamed : kNamed).callBoxed(stack);
    return;
  }
  check_tensor(kReduceWindow, {"operand"}, arguments[0].toTensor(), Also::kWideUnsigned);
  const int64_t rank = arguments[0].toTensor().dim();
  arguments[kPaddingPosition] = flatten_pairs(kReduceWindow, arguments[kPaddingPosition], rank);
  // The flat form has an empty list for None.
  for (const int64_t position : {4, 6, 7}) {
    c10::IValue& list = arguments[position];
    EVOX_CHECK(ValueError, list.isNone() || rank == 0 || !list.toListRef().empty(), kReduceWindow,
               parameters[position].name(), " is [], expected ", rank, " numbers, one per dim");
    if (list.isNone()) {
      list = c10::List<int64_t>();
    }
  }
  (has_tensor_init ? kTensorFlat : kFlat).callBoxed(stack);
}

void respell_rolling(const c10::OperatorHandle& op, Stack* stack) {
  static const auto kAlongOneDim = find_overload("rolling", "");
  static const auto kNamed = find_overload("rolling", "dims");
  static const auto kFlat = find_overload("rolling", "pads");
  const auto arguments = stack->end() - std::ssize(op.schema().arguments());
  c10::IValue& padding = arguments[kPaddingPosition];
  if (is_pairs(padding)) {
    padding = flatten_pairs(kRolling, padding, arguments[3].toListRef().size());
  }
  ask_for_whole_windows(stack);
  (arguments[2].isInt() ? kAlongOneDim : (padding.isString() ? kNamed : kFlat)).callBoxed(stack);
}

template <auto kRespell>
void define_spelling(torch::Library& library, const std::string& schema) {
  Operator(library, schema)
      .composite(Boxed<kRespell>{})
      .batched_by_composite()
      .traced_by_composite();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  // To TorchScript, a list of tuples is no list of lists.
  for (const auto& [name, padding] : {std::pair("named", "str padding=\"VALID\""),
                                      {"lists", "int[][] padding"},
                                      {"tuples", "(int, int)[] padding"}}) {
    for (const std::string init : {"Scalar", "Tensor"}) {
      define_spelling<respell_reduce_window>(
          library, c10::str("_spelled_reduce_window.", init, "_", name, "(Tensor operand, ", init,
                            " init_value, str computation, int[] window_dimensions, ",
                            "int[]? window_strides=None, ", padding,
                            ", int[]? base_dilation=None, int[]? window_dilation=None, ",
                            "bool associative=False) -> Tensor"));
    }
  }
  const std::string lists = "int[1] window, int[1] dim=-1, int[1] stride=1, ";
  for (const auto& [name, options] : std::vector<std::pair<std::string, std::string>>{
           {"one_dim", "int window, int dim=-1, int stride=1, str padding=\"CAUSAL\""},
           {"named", lists + "str padding=\"CAUSAL\""},
           {"lists", lists + "int[][] padding"},
           {"tuples", lists + "(int, int)[] padding"},
           {"flat", lists + "int[] padding"}}) {
    define_spelling<respell_rolling>(
        library, c10::str("_spelled_rolling.", name, "(Tensor input, str function, ", options,
                          ", int? min_count=None, Scalar correction=1) -> Tensor"));
  }
}

}  // namespace evox_ops::ops
