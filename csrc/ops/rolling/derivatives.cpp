// The derivatives of _rolling. Skipped elements, and windows that have too few numbers, are set to
// 0 before they meet anything else.

#include <ATen/OpMathType.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <vector>

#include "ops/base/tensors.h"
#include "ops/reduce/reduce.h"
#include "ops/rolling/rolling.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

Tensor flat_picks(const RollingRequest& request, const Tensor& input) {
  const bool is_max = request.statistic == Statistic::kMax;
  return request.with_every_dim()
      .with(is_max ? Statistic::kArgMax : Statistic::kArgMin)
      .call(input);
}

Tensor window_sums(const Tensor& x, const WindowShape& shape) {
  return call_reduce_window(x, x.new_zeros({}), Computation::kAdd, shape);
}

// A sum's or a mean's derivative by one of its numbers is 1 / divisor.
struct Shares {
  at::ScalarType dtype;
  Tensor is_flat;
  Tensor divisor;  // undefined for 1

  Shares(const RollingRequest& request, const Tensor& input)
      : dtype(at::toOpMathType(input.scalar_type())) {
    const Tensor counts = request.with(Statistic::kCount).call(input);
    if (request.statistic == Statistic::kSum) {
      is_flat = counts.lt(request.min_count);
      return;
    }
    is_flat = counts.lt(request.min_count.max(1));
    divisor = request.needs_whole_windows()
                  ? at::scalar_tensor(request.min_count, input.options().dtype(dtype))
                  : counts.to(dtype).clamp_min(1);
  }

  Tensor scale(const Tensor& like_result) const {
    const Tensor kept = zero_where(is_flat, like_result.to(dtype));
    return divisor.defined() ? kept.div(divisor) : kept;
  }
};

// Whether all windows are known to hold nothing but numbers, and enough of them.
bool are_windows_full(const RollingRequest& request, const Tensor& input) {
  const auto is_unpadded = [](const WindowDim& dim) { return dim.low <= 0 && dim.high <= 0; };
  // Sizes that are not symbolic can be compared without a guard.
  return has_plain_values(input) && request.min_count <= request.positions() &&
         std::all_of(request.shape.dims().begin(), request.shape.dims().end(), is_unpadded) &&
         is_known_free_of_nan(input);
}

Tensor gradient_of_sums(const RollingRequest& request, const Tensor& input, const Tensor& grad) {
  const at::ScalarType dtype = grad.scalar_type();
  const WindowShape back = request.shape.transposed();
  if (are_windows_full(request, input)) {
    const Tensor scaled =
        request.statistic == Statistic::kMean ? widened(grad).div(request.positions()) : grad;
    return window_sums(scaled, back).to(dtype);
  }
  const Tensor gradient = window_sums(Shares(request, input).scale(grad), back).to(dtype);
  // If they must be whole, all the windows of a NaN are flat, which has made its gradient 0.
  return request.needs_whole_windows() ? gradient : only_for_numbers(input, gradient);
}

Tensor tangent_of_sums(const RollingRequest& request, const Tensor& input, const Tensor& tangent) {
  const Shares shares(request, input);
  const Tensor terms = only_for_numbers(input, tangent).to(shares.dtype);
  return shares.scale(window_sums(terms, request.shape)).to(input.scalar_type());
}

// The gradient from the result's, or else the tangent from the input's.
Tensor derivative(const Call& call, const Tensor& given, bool is_gradient) {
  const RollingRequest request = RollingRequest::of(call);
  const Tensor& input = call.tensors[0];
  switch (request.statistic) {
    case Statistic::kSum:
    case Statistic::kMean:
      return (is_gradient ? gradient_of_sums : tangent_of_sums)(request, input, given);
    case Statistic::kVar:
    case Statistic::kStd:
      return (is_gradient ? spread_gradient : spread_tangent)(request, input, given);
    case Statistic::kMin:
    case Statistic::kMax:
      return is_gradient ? pass_to_picks(given, flat_picks(request, input), request.shape)
                         : take_picks(given, flat_picks(request, input));
    case Statistic::kMedian:
    case Statistic::kQuantile:
    case Statistic::kLast:
      return (is_gradient ? order_gradient : order_tangent)(request, input, given);
    case Statistic::kRank:
      return at::zeros_like(is_gradient ? input : call.outputs[0]);
    case Statistic::kArgMin:
    case Statistic::kArgMax:
    case Statistic::kCount:
      break;
  }
  C10_THROW_ERROR(Error, "evox_ops.rolling: integers have no derivative");
}

std::vector<Tensor> rolling_backward(const Call& call,
                                     const Tensor& grad,
                                     const std::vector<bool>& /*wanted*/) {
  return {derivative(call, grad, /*is_gradient=*/true)};
}

Tensor rolling_forward(const Call& call, const std::vector<Tensor>& tangents) {
  return derivative(call, tangents[0], /*is_gradient=*/false);
}

}  // namespace

constinit const Formula kRollingFormula = of_first_output<rolling_backward, rolling_forward>();

}  // namespace evox_ops::ops
