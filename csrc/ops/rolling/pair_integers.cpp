// Float64 holds 53 bits, so it may round away the differences within a window of int64.

#include "ops/reduce/digits.h"
#include "ops/rolling/pair.h"

namespace evox_ops::ops {
namespace {

constexpr int64_t kHalfExact = int64_t{1} << 52U;

// `without_level` is enough for a shorter span.
bool spans_too_far(int64_t least, int64_t most) {
  return (most >> 1U) - (least >> 1U) >= kHalfExact;
}

}  // namespace

// A window within two halves of float64's exact range keeps its differences modulo that range,
// counted from the start of its lower half. In a wider one the rounding does not show.
Tensor PairRequest::with_all_digits(const Tensor& operand,
                                    const Tensor& other,
                                    const OfSlices& of_operand) const {
  if (!may_have_bounds(operand, spans_too_far)) {
    return of_operand(operand);
  }
  const Tensor halves = operand.div(kHalfExact, "floor").expand_symint(sizes);
  const auto extreme = [&](Name function, int64_t for_a_gap) {
    return RollingRequest::of(sizes, function, dim, geometry(), 0, 1)
        .call(halves.masked_fill(other.isnan(), for_a_gap));
  };
  const Tensor lowest = extreme("min", kHalfExact);
  const Tensor is_narrow = extreme("max", -kHalfExact).le(lowest.add(1));
  const Tensor residues = operand.bitwise_and(2 * kHalfExact - 1);
  const Tensor exact = of_operand(residues).where(lowest.bitwise_and(1).eq(0),
                                                  of_operand(residues.bitwise_xor(kHalfExact)));
  return exact.where(is_narrow, of_operand(operand));
}

}  // namespace evox_ops::ops
