#include "ops/reduce/digits.h"

#include <algorithm>

#include "core/base/dtype.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {

bool may_have_bounds(const Tensor& tensor, bool (*test)(int64_t least, int64_t most)) {
  if (tensor.scalar_type() != at::kLong || TORCH_GUARD_OR_FALSE(tensor.sym_numel().sym_eq(0))) {
    return false;
  }
  if (!is_plain_cpu(tensor)) {
    return true;
  }
  const auto [least, most] = without_repeats(tensor).aminmax();
  return test(least.item<int64_t>(), most.item<int64_t>());
}

// A slice that spans less than half of kExactIntegers keeps its differences modulo that, counted
// either from 0 or from the middle. In the other count it may wrap round, which only widens it.
Tensor exact_spread(const Tensor& input,
                    const OfSlices& spread,
                    const OfSlices& min,
                    const OfSlices& max) {
  constexpr int64_t kExactIntegers = int64_t{1} << 53U;
  const auto are_rounded = [](int64_t least, int64_t most) {
    return least < -kExactIntegers || most > kExactIntegers;
  };
  if (!may_have_bounds(input, are_rounded)) {
    return spread(input);
  }
  const Tensor residues = input.bitwise_and(kExactIntegers - 1);
  Tensor exact = spread(residues);
  exact = exact.minimum(spread(residues.bitwise_xor_(kExactIntegers / 2)));
  // In units of a quarter, which cannot overflow.
  const auto quarters = [](const Tensor& x) { return x.div(kExactIntegers / 4, "floor"); };
  return exact.where(quarters(max(input)).sub(1).le(quarters(min(input))), spread(input));
}

// Neighbours that cancel are the greatest negative number and the least other one, which are the
// extremes once the sign bit is flipped. Their upper and lower halves are interpolated apart.
Tensor exact_quantile(const Tensor& input,
                      const OfSlices& quantile,
                      const OfSlices& min,
                      const OfSlices& max) {
  constexpr int64_t kHalf = int64_t{1} << 32U;
  const auto may_cancel = [](int64_t least, int64_t most) {
    return least < 0 && most > 0 && (least < -kHalf || most > kHalf);
  };
  if (!may_have_bounds(input, may_cancel)) {
    return quantile(input);
  }
  Tensor out = quantile(input);
  const Tensor fractions = quantile(input.ge(0).to(at::kDouble)).reshape(-1);
  const auto flipped = [&](const OfSlices& extreme) {
    return extreme(input.bitwise_xor(kLowest<int64_t>)).bitwise_xor_(kLowest<int64_t>).reshape(-1);
  };
  const Tensor lows = flipped(max);
  const Tensor highs = flipped(min);
  // In parts, whose temporaries are small.
  const int64_t length = std::max<int64_t>(ceil_div(out.numel(), 8), 1 << 16);
  for (int64_t first = 0; first < out.numel(); first += length) {
    const auto part = [&](const Tensor& whole) { return whole.slice(0, first, first + length); };
    const Tensor fraction = part(fractions);
    const auto between = [&](int64_t mask) {
      const Tensor start = part(lows).bitwise_and(mask).to(at::kDouble);
      return start.lerp_(part(highs).bitwise_and(mask).to(at::kDouble), fraction);
    };
    const Tensor exact = between(-kHalf).add_(between(kHalf - 1));
    const Tensor results = part(out.view(-1));
    results.copy_(exact.where(fraction.gt(0).logical_and_(fraction.lt(1)), results));
  }
  return out;
}

}  // namespace evox_ops::ops
