// The derivatives of _rolling. Skipped elements, and windows that have too few numbers, are set to
// 0 before they meet anything else.

#include <ATen/OpMathType.h>
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "ops/base/tensors.h"
#include "ops/reduce/reduce.h"
#include "ops/rolling/rolling.h"
#include "ops/window/picks.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

// With every dim named, an index is a flat one.
Tensor flat_picks(RollingRequest request, const Tensor& input) {
  request.dims.resize(input.dim());
  std::iota(request.dims.begin(), request.dims.end(), 0);
  const bool is_max = request.statistic == Statistic::kMax;
  return request.with(is_max ? Statistic::kArgMax : Statistic::kArgMin).call(input);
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

std::vector<Tensor> rolling_backward(const Call& call,
                                     const Tensor& grad,
                                     const std::vector<bool>& /*wanted*/) {
  const RollingRequest request = RollingRequest::of(call);
  const Tensor& input = call.tensors[0];
  const at::ScalarType dtype = grad.scalar_type();
  if (traits_of(request.statistic).is_selection) {
    return {sum_by_pick(grad, flat_picks(request, input), request.shape)};
  }
  if (is_spread(request.statistic)) {
    return {spread_gradient(request, input, grad)};
  }
  const WindowShape back = request.shape.transposed();
  if (are_windows_full(request, input)) {
    const Tensor scaled = request.statistic == Statistic::kMean
                              ? grad.to(at::toOpMathType(dtype)).div(request.positions())
                              : grad;
    return {window_sums(scaled, back).to(dtype)};
  }
  const Tensor gradient = window_sums(Shares(request, input).scale(grad), back).to(dtype);
  // If they must be whole, all the windows of a NaN are flat, which has made its gradient 0.
  return {request.needs_whole_windows() ? gradient : only_for_numbers(input, gradient)};
}

Tensor rolling_forward(const Call& call, const std::vector<Tensor>& tangents) {
  const RollingRequest request = RollingRequest::of(call);
  const Tensor& input = call.tensors[0];
  if (traits_of(request.statistic).is_selection) {
    return take_picks(tangents[0], flat_picks(request, input));
  }
  if (is_spread(request.statistic)) {
    return spread_tangent(request, input, tangents[0]);
  }
  const Shares shares(request, input);
  const Tensor tangent = only_for_numbers(input, tangents[0]).to(shares.dtype);
  return shares.scale(window_sums(tangent, request.shape)).to(input.scalar_type());
}

}  // namespace

constinit const Formula kRollingFormula = of_first_output<rolling_backward, rolling_forward>();

}  // namespace evox_ops::ops
