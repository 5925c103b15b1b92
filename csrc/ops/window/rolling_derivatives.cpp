// The derivatives of _rolling. Skipped elements, and windows that have too few numbers, are set to
// 0 before they meet anything else.

#include <ATen/OpMathType.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/unfold_backward.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "ops/base/tensors.h"
#include "ops/reduce/plain_gradients.h"
#include "ops/reduce/reduce.h"
#include "ops/window/picks.h"
#include "ops/window/rolling.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

RollingRequest request_of(const Call& call) {
  return RollingRequest::of(call.shapes[0], call.options[0].toStringView(),
                            call.options[1].toDimVector(), call.options[2].toSymIntVector(),
                            call.options[3].toSymInt(), call.options[4].toDouble());
}

Tensor other_statistic(RollingRequest request, Statistic statistic, const Tensor& x) {
  request.statistic = statistic;
  return request.call(x);
}

// With every dim named, an index is a flat one.
Tensor flat_picks(RollingRequest request, const Tensor& input) {
  request.dims.resize(input.dim());
  std::iota(request.dims.begin(), request.dims.end(), 0);
  const bool is_max = request.statistic == Statistic::kMax;
  return other_statistic(std::move(request), is_max ? Statistic::kArgMax : Statistic::kArgMin,
                         input);
}

Tensor window_sums(const Tensor& x, const WindowShape& shape) {
  return call_reduce_window(x, x.new_zeros({}), Computation::kAdd, shape);
}

// For each line along `dims`, the number nearest to 0 between its lowest and its highest. Taking
// that off loses no digit of any element, and spares a spread those of a large mean.
Tensor common_part(const Tensor& x, at::IntArrayRef dims) {
  const auto extreme = [&](Reduction which) {
    return call_reduce(x.detach(), which, dims, 1, /*skip_nan=*/true);
  };
  return extreme(Reduction::kMin)
      .clamp_min(0)
      .add(extreme(Reduction::kMax).clamp_max(0))
      .nan_to_num(0, 0, 0);
}

// A window's derivative by one of its numbers is 1 / divisor, and for a spread that times the
// number's distance from the mean.
struct Slopes {
  at::ScalarType dtype;
  Tensor is_flat;
  Tensor divisor;  // undefined for 1
  // Only for a spread. Both lack the lines' common part.
  Tensor numbers;
  Tensor means;

  Slopes(const RollingRequest& request, const Tensor& input)
      : dtype(at::toOpMathType(input.scalar_type())) {
    const Tensor counts = other_statistic(request, Statistic::kCount, input);
    if (request.statistic == Statistic::kSum) {
      is_flat = counts.lt(request.min_count);
      return;
    }
    is_flat = counts.lt(request.min_count.max(1));
    if (request.statistic == Statistic::kMean) {
      divisor = request.needs_whole_windows()
                    ? at::scalar_tensor(request.min_count, input.options().dtype(dtype))
                    : counts.to(dtype).clamp_min(1);
      return;
    }
    // Sums of numbers and of means are subtracted, which costs digits. MPS has no float64.
    dtype = input.is_mps() ? dtype : at::kDouble;
    const Tensor x = input.to(dtype).sub(common_part(input, request.dims));
    const Tensor freedom = counts.to(dtype).sub(request.correction);
    is_flat = is_flat.logical_or(freedom.le(0));
    Tensor factor = freedom.new_full({}, 0.5);
    if (request.statistic == Statistic::kStd) {
      factor = request.call(x);
      is_flat = is_flat.logical_or(factor.eq(0));
      factor = zero_where(is_flat, factor);
    }
    divisor = freedom.mul(factor).masked_fill(is_flat, 1);
    numbers = x.nan_to_num(0, 0, 0);
    means = zero_where(is_flat, other_statistic(request, Statistic::kMean, x));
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
  return is_plain_cpu(input.detach()) && request.min_count <= request.positions() &&
         std::all_of(request.shape.dims().begin(), request.shape.dims().end(), is_unpadded) &&
         is_known_free_of_nan(input);
}

// Where whole windows along one dim share few elements, a spread's gradient is cheaper as that of a
// reduction of slices. Undefined otherwise, and if a window holds a NaN or an extreme value.
Tensor gradient_of_slices(const RollingRequest& request, const Tensor& input, const Tensor& grad) {
  constexpr int64_t kMaxReads = 2;
  if (request.dims.size() != 1 || !is_plain_cpu(input) || !is_plain_cpu(grad)) {
    return {};
  }
  const int64_t named = request.dims[0];
  const WindowDim& dim = request.shape.dims()[named];
  if (dim.low != 0 || dim.high != 0 || dim.size < dim.window || request.min_count > dim.window) {
    return {};
  }
  const int64_t window = dim.window.expect_int();
  const int64_t stride = dim.stride.min(dim.size).expect_int();
  if (window * grad.size(named) > kMaxReads * input.size(named)) {
    return {};
  }
  const Reduction spread = request.statistic == Statistic::kVar ? Reduction::kVar : Reduction::kStd;
  const Tensor slices =
      gradient_of_plain({kRolling, spread, {input.dim()}, /*keepdim=*/true, request.correction},
                        input.unfold(named, window, stride), grad.unsqueeze(-1));
  return slices.defined() ? at::unfold_backward(slices, input.sizes(), named, window, stride)
                          : Tensor();
}

std::vector<Tensor> rolling_backward(const Call& call,
                                     const Tensor& grad,
                                     const std::vector<bool>& /*wanted*/) {
  const RollingRequest request = request_of(call);
  const Tensor& input = call.tensors[0];
  const at::ScalarType dtype = grad.scalar_type();
  if (traits_of(request.statistic).is_selection) {
    const Tensor wide = grad.to(at::toOpMathType(dtype));
    return {sum_by_pick(wide, flat_picks(request, input), request.shape).to(dtype)};
  }
  if (is_spread(request.statistic)) {
    if (const Tensor gradient = gradient_of_slices(request, input, grad); gradient.defined()) {
      return {gradient.to(dtype)};
    }
  }
  const WindowShape back = request.shape.transposed();
  const bool is_mean = request.statistic == Statistic::kMean;
  if ((is_mean || request.statistic == Statistic::kSum) && are_windows_full(request, input)) {
    const Tensor scaled =
        is_mean ? grad.to(at::toOpMathType(dtype)).div(request.positions()) : grad;
    return {window_sums(scaled, back).to(dtype)};
  }
  const Slopes slopes(request, input);
  const Tensor scaled = slopes.scale(grad);
  Tensor gradient = window_sums(scaled, back);
  if (slopes.means.defined()) {
    gradient = gradient.mul(slopes.numbers).sub(window_sums(scaled.mul(slopes.means), back));
  }
  // If they must be whole, all the windows of a NaN are flat, which has made its gradient 0.
  gradient = gradient.to(dtype);
  return {request.needs_whole_windows() ? gradient : zero_where(input.ne(input), gradient)};
}

Tensor rolling_forward(const Call& call, const std::vector<Tensor>& tangents) {
  const RollingRequest request = request_of(call);
  const Tensor& input = call.tensors[0];
  if (traits_of(request.statistic).is_selection) {
    return take_picks(tangents[0], flat_picks(request, input));
  }
  const Slopes slopes(request, input);
  const Tensor tangent = zero_where(input.ne(input), tangents[0]).to(slopes.dtype);
  Tensor sums = window_sums(tangent, request.shape);
  if (slopes.means.defined()) {
    sums = window_sums(tangent.mul(slopes.numbers), request.shape).sub(sums.mul(slopes.means));
  }
  return slopes.scale(sums).to(input.scalar_type());
}

}  // namespace

constinit const Formula kRollingFormula = of_first_output<rolling_backward, rolling_forward>();

}  // namespace evox_ops::ops
