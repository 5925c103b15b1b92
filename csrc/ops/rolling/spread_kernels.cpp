// The kernels of _rolling_gradient and _rolling_tangent. A gradient along one dim is one sweep
// (core/rolling/spread_gradient.h). Anything else is made of folds of core/window/distances.h, in
// float64 and a band at a time.

#include <ATen/ops/full_like.h>

#include <algorithm>
#include <vector>

#include "core/rolling/kernels.h"
#include "ops/base/devices.h"
#include "ops/base/tensors.h"
#include "ops/rolling/rolling.h"
#include "ops/window/call.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

// Some of the windows along one dim, with the elements that they hold.
struct Band {
  RollingRequest request;
  int64_t dim;
  int64_t first_element;
  int64_t first_output;

  Tensor elements(const Tensor& like_input) const {
    return like_input.narrow_symint(dim, first_element, request.shape.dims()[dim].size);
  }
  Tensor outputs(const Tensor& like_result) const {
    return like_result.narrow_symint(dim, first_output, request.shape.dims()[dim].out_size());
  }
};

// A band's temporaries take some twenty times its input. Bands that hold no element are left out.
std::vector<Band> bands_of(const RollingRequest& request, int64_t elements) {
  constexpr int64_t kMostBands = 16;
  constexpr int64_t kMinElements = int64_t{1} << 16U;
  std::vector<WindowDim> dims = request.shape.dims();
  // No more than leave each band twice its own elements.
  const auto room = [&](const WindowDim& dim) {
    return std::min({(dim.size / dim.window).expect_int(), dim.out_size().expect_int(), kMostBands,
                     elements / kMinElements});
  };
  const auto cut = std::max_element(
      dims.begin(), dims.end(), [&](const auto& a, const auto& b) { return room(a) < room(b); });
  const WindowDim& whole = request.shape.dims()[cut - dims.begin()];
  const int64_t outputs = whole.out_size().expect_int();
  const int64_t per_band = ceil_div(outputs, std::max<int64_t>(room(whole), 1));
  std::vector<Band> bands;
  for (int64_t first = 0; first < outputs; first += per_band) {
    const c10::SymInt start = whole.stride * first - whole.low;
    const c10::SymInt stop =
        start + whole.stride * (std::min(per_band, outputs - first) - 1) + whole.window;
    const c10::SymInt begin = start.max(0);
    const c10::SymInt end = stop.min(whole.size);
    if (begin < end) {
      *cut = {end - begin, whole.window, whole.stride, begin - start, stop - end, 1, 1};
      bands.push_back({request, cut - dims.begin(), begin.expect_int(), first});
      bands.back().request.shape = WindowShape(dims);
    }
  }
  return bands;
}

Tensor as_doubles(const Tensor& tensor) {
  return tensor.to(at::kDouble, /*non_blocking=*/false, /*copy=*/true,
                   at::MemoryFormat::Contiguous);
}

// Each window's sum of weights * (points - shift).
Tensor sums_of_distances(const Tensor& points,
                         const Tensor& weights,
                         const Tensor& shifts,
                         const WindowShape& shape) {
  return fold_with_weights(kRolling, {Computation::kAdd, WindowResult::kDistances}, points, weights,
                           shifts, shape);
}

// Of each line's largest finite number, or -inf.
Tensor top_exponents(const Tensor& x, at::IntArrayRef dims) {
  return x.abs().nan_to_num_(0, 0).amax(dims, /*keepdim=*/true).log2_().floor_();
}

// A window's derivative by one of its numbers is (number - mean - residual) / divisor.
struct Deviations {
  Tensor x;
  Tensor is_nan;
  Tensor means;
  Tensor residuals;  // what rounding has taken from the means
  Tensor divisors;   // NaN for a window that holds an infinity
  Tensor is_flat;
  Tensor exponents;  // the top ones of x, if it is scaled

  Deviations(const RollingRequest& request, const Tensor& input)
      : x(as_doubles(input)), is_nan(x.isnan()) {
    const bool is_std = request.statistic == Statistic::kStd;
    if (is_std && input.scalar_type() == at::kDouble) {
      // Scaling changes no derivative of std. With it, neither a distance nor a divisor's
      // reciprocal leaves the range.
      exponents = top_exponents(x, request.dims);
      const Tensor shifts = at::full_like(exponents, 90).masked_fill_(exponents.gt(800), -96);
      x.mul_(shifts.exp2());
      exponents.add_(shifts);
    }
    means = compute_statistic(x, request.with(Statistic::kMean));
    const Tensor counts = compute_statistic(x, request.with(Statistic::kCount)).to(at::kDouble);
    residuals = sums_of_distances(x, is_nan.logical_not().to(at::kDouble), means, request.shape)
                    .div_(counts);
    is_flat = counts.lt(request.min_count.max(1)).logical_or_(counts.le(request.correction));
    divisors = counts.sub_(request.correction);
    is_std ? divisors.mul_(compute_statistic(x, request))
           : divisors.mul_(0.5).add_(means.sub(means));
    is_flat.logical_or_(divisors.eq(0));
  }
};

// Brings each line's largest number to 2^target, so that its products with a scaled x stay in
// range. Returns the factors.
Tensor scale_lines(const Tensor& given, at::IntArrayRef dims, const Tensor& target) {
  Tensor factors = target.sub(top_exponents(given, dims)).clamp_(-1000, 1000).exp2_();
  given.mul_(factors);
  return factors;
}

// Of the windows whose slope is one infinity, only those with the lowest and the highest mean can
// decide what an element gets.
Tensor passed_by_infinite_slopes(const Deviations& deviations,
                                 const Tensor& slopes,
                                 const WindowShape& back) {
  const Tensor means = deviations.means.add(deviations.residuals);
  Tensor passed = deviations.x.new_zeros(deviations.x.sizes());
  for (const double infinity : {kHighest<double>, kLowest<double>}) {
    const Tensor chosen = means.masked_fill(slopes.ne(infinity), kNan<double>);
    for (const Computation end : {Computation::kFMin, Computation::kFMax}) {
      const Tensor mean = fold_from_number(chosen, kNan<double>, end, back);
      passed.add_(deviations.x.sub(mean).mul_(infinity).masked_fill_(mean.isnan(), 0));
    }
  }
  return passed;
}

Tensor gradient_of_band(const RollingRequest& request, const Tensor& input, const Tensor& grad) {
  const Deviations deviations(request, input);
  const WindowShape back = request.shape.transposed();
  const Tensor slopes = as_doubles(grad);
  const Tensor factors = deviations.exponents.defined()
                             ? scale_lines(slopes, request.dims, slopes.new_zeros({}))
                             : slopes.new_ones({});
  // As in SpreadRule.
  const Tensor is_unused =
      deviations.divisors.isnan().logical_and_(slopes.abs().gt(0).logical_not_());
  slopes.div_(deviations.divisors).masked_fill_(is_unused.logical_or_(deviations.is_flat), 0);

  const Tensor is_infinite = slopes.isinf();
  // Only the CPU can look at the values without waiting for a device.
  const bool has_infinite = !input.is_cpu() || is_infinite.any().item<bool>();
  const Tensor of_infinite =
      has_infinite ? passed_by_infinite_slopes(deviations, slopes, back) : Tensor();

  const Tensor weights = slopes.neg_().masked_fill_(is_infinite, 0);
  Tensor gradient = sums_of_distances(deviations.means, weights, deviations.x, back);
  const Tensor rests = deviations.residuals.mul_(weights).masked_fill_(weights.eq(0), 0);
  gradient.add_(fold_from_number(rests, 0, Computation::kAdd, back));
  return (has_infinite ? gradient.add_(of_infinite) : gradient)
      .div_(factors)
      .masked_fill_(deviations.is_nan, 0);
}

Tensor tangent_of_band(const RollingRequest& request, const Tensor& input, const Tensor& tangent) {
  const Deviations deviations(request, input);
  const Tensor weights = as_doubles(tangent).masked_fill_(deviations.is_nan, 0);
  const Tensor factors =
      deviations.exponents.defined()
          ? scale_lines(weights, request.dims, deviations.exponents.clamp_min(0).neg_().add_(940))
          : weights.new_ones({});
  const Tensor rests = fold_from_number(weights, 0, Computation::kAdd, request.shape);
  return sums_of_distances(deviations.x, weights, deviations.means, request.shape)
      .sub_(rests.mul_(deviations.residuals))
      .div_(deviations.divisors)
      .div_(factors)
      .masked_fill_(deviations.is_flat, 0);
}

// Undefined if the windows have several dims, or the kernel declines.
Tensor gradient_by_sweep(const RollingRequest& request, const Tensor& input, const Tensor& grad) {
  const WindowPasses passes = request.shape.to_form().passes();
  if (passes.size() > 1) {
    return {};
  }
  const Tensor dense = as_contiguous(input);
  const Tensor dense_grad = as_contiguous(grad);
  const Tensor out = allocate(kRolling, input.sizes(), input.options());
  const bool is_done = OnDevice<RollingKernels>(kRolling, input.device())
                           ->spread_gradient({request.to_rolling(),
                                              passes[0],
                                              as_dense(dense_grad),
                                              {as_dense(dense)},
                                              {as_dense_output(out)}});
  return is_done ? out : Tensor();
}

}  // namespace

Tensor compute_spread_gradient(const RollingRequest& request,
                               const Tensor& input,
                               const Tensor& grad) {
  if (input.numel() == 0 || grad.numel() == 0) {
    return allocate(kRolling, input.sizes(), input.options()).zero_();
  }
  if (Tensor gradient = gradient_by_sweep(request, input, grad); gradient.defined()) {
    return gradient;
  }
  const Tensor gradient = allocate(kRolling, input.sizes(), input.options()).zero_();
  for (const Band& band : bands_of(request, input.numel())) {
    band.elements(gradient).add_(
        gradient_of_band(band.request, band.elements(input), band.outputs(grad)));
  }
  return gradient;
}

Tensor compute_spread_tangent(const RollingRequest& request,
                              const Tensor& input,
                              const Tensor& tangent) {
  const Tensor out = allocate_result(kRolling, request.shape.out_sizes(), input.options()).zero_();
  if (input.numel() == 0 || out.numel() == 0) {
    return out;
  }
  for (const Band& band : bands_of(request, input.numel())) {
    band.outputs(out).copy_(
        tangent_of_band(band.request, band.elements(input), band.elements(tangent)));
  }
  return out;
}

}  // namespace evox_ops::ops
