// The kernel of _rolling: the back end's, and what it takes to be right for integers and at the
// ends of float64's range.

#include <algorithm>
#include <utility>

#include "core/rolling/kernels.h"
#include "ops/base/devices.h"
#include "ops/base/promotion.h"
#include "ops/base/tensors.h"
#include "ops/reduce/request.h"
#include "ops/rolling/rolling.h"
#include "ops/window/call.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

at::ScalarType dtype_of(Statistic statistic, const Tensor& input) {
  return statistic == Statistic::kRank
             ? place_dtype(input.scalar_type())
             : result_dtype(traits_of(statistic).domain, input.scalar_type());
}

Tensor allocate_statistic(const Tensor& input, const RollingRequest& request) {
  const at::ScalarType dtype = dtype_of(request.statistic, input);
  return allocate_result(kRolling, request.shape.out_sizes(), input.options().dtype(dtype));
}

// With no NaN to skip, a window gives its last position, or past the input's end the last element.
Tensor last_of_integers(const Tensor& input, const RollingRequest& request) {
  Tensor out = allocate_statistic(input, request);
  if (out.numel() == 0) {
    return out;
  }
  const int64_t dim = request.dims[0];
  const WindowDim& along = request.shape.dims()[dim];
  const int64_t size = input.size(dim);
  EVOX_CHECK(ValueError, size > 0 && along.low < along.window && along.high < along.window,
             kRolling, "geometry is ", request.geometry(), " for a size of ", size,
             ", expected no window of only padding, since the last of integers has no NaN to give");
  const int64_t first = (along.window - 1 - along.low).expect_int();
  const int64_t step = std::min(along.stride.expect_int(), size);
  const Tensor elements = with_plain_bools(input);
  const Tensor ends = elements.slice(dim, first, size, step).slice(dim, 0, out.size(dim));
  out.slice(dim, 0, ends.size(dim)).copy_(ends);
  out.slice(dim, ends.size(dim)).copy_(elements.slice(dim, size - 1));
  return out;
}

// These need no count, and a float would not hold them.
Tensor fold_integers(const Tensor& input, const RollingRequest& request) {
  if (request.statistic == Statistic::kLast) {
    return last_of_integers(input, request);
  }
  if (request.statistic == Statistic::kSum) {
    Tensor sums = allocate_statistic(input, request);
    run_window_kernel(kRolling,
                      {Computation::kAdd, WindowResult::kValues, as_constant(0, at::kLong, 0)},
                      input, request.shape, sums, {});
    return sums;
  }
  const bool is_max = request.statistic == Statistic::kMax;
  const Computation computation = input.scalar_type() == at::kBool
                                      ? (is_max ? Computation::kOr : Computation::kAnd)
                                      : (is_max ? Computation::kMax : Computation::kMin);
  return fold_from_number(as_contiguous(input), is_max ? kLowest<double> : kHighest<double>,
                          computation, request.shape);
}

std::pair<Tensor, RangeFaults> run_statistic_kernel(const Tensor& input,
                                                    const RollingRequest& request) {
  const Tensor out = allocate_statistic(input, request);
  if (out.numel() == 0) {
    return {out, {}};
  }
  const Tensor dense = as_contiguous(input);
  const Rolling rolling = request.to_rolling();
  RollingCall call{{request.shape.to_form(), as_input(dense), {}, {}}, rolling};
  (out.is_floating_point() ? call.out : call.picks) = as_output(out);
  if (const at::IntArrayRef dims = request.dims; !dims.empty() && input.numel() > 0) {
    call.rolling.index_step = c10::multiply_integers(input.sizes().slice(dims.back() + 1));
    call.rolling.index_count =
        c10::multiply_integers(input.sizes().slice(dims.front())) / call.rolling.index_step;
  }
  return {out, OnDevice<RollingKernels>(kRolling, input.device())->fold(call)};
}

// The kernels number the elements only of dims that are neighbours.
Tensor indices_in_scattered_dims(const Tensor& input, const RollingRequest& request) {
  at::DimVector order;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (!std::binary_search(request.dims.begin(), request.dims.end(), dim)) {
      order.push_back(dim);
    }
  }
  order.append(request.dims);
  return in_order(order, input, request, compute_statistic).contiguous();
}

// Whether even the first window does. The kernels are not told of positions that are always
// padding.
bool ends_in_padding(const WindowDim& dim) {
  return dim.window - dim.low > dim.size;
}

// No wider type can take float64's sums and squares. So as in `reduce`, the windows in which they
// left its range are computed again from scaled elements.
Tensor rescaled_statistic(const Tensor& input, const RollingRequest& request, Scaling scaling) {
  using Scales = Rescaling<double>;
  const auto at_scale = [&](double scale) {
    const Tensor scaled = run_statistic_kernel(input.mul(scale), request).first;
    for (int power = 0; power < scaling.degree; ++power) {
      scaled.div_(scale);
    }
    return scaled;
  };
  auto [out, faults] = run_statistic_kernel(input, request);
  if (faults.underflow && scaling.underflows) {
    // Large elements overflow as they grow. They are equal, if the first result was tiny.
    const Tensor grown = at_scale(Scales::kGrow);
    out = grown.where(out.lt(Scales::kTinyNorm).logical_and_(grown.lt(kHighest<double>)), out);
  }
  return faults.overflow ? out.where(out.isfinite(), at_scale(Scales::kShrink)) : out;
}

}  // namespace

bool folds_short_windows(Statistic statistic, const Tensor& input) {
  return !input.is_floating_point() &&
         (statistic == Statistic::kSum || statistic == Statistic::kMin ||
          statistic == Statistic::kMax || statistic == Statistic::kLast);
}

Tensor compute_statistic(const Tensor& input, const RollingRequest& request) {
  const StatisticTraits traits = traits_of(request.statistic);
  const at::IntArrayRef dims = request.dims;
  if (input.is_meta()) {
    return allocate_statistic(input, request);
  }
  check_fits_memory(kRolling, request.shape.out_sizes(), dtype_of(request.statistic, input));
  if (folds_short_windows(request.statistic, input)) {
    return fold_integers(input, request);
  }
  if (request.statistic == Statistic::kRank && ends_in_padding(request.shape.dims()[dims[0]])) {
    return allocate_statistic(input, request).fill_(kNan<double>);
  }
  if (traits.is_indexed && !dims.empty() && dims.back() - dims.front() >= std::ssize(dims)) {
    return indices_in_scattered_dims(input, request);
  }
  if ((is_spread(request.statistic) || is_quantile(request.statistic)) &&
      input.scalar_type() == at::kLong) {
    const auto extreme = [&](Statistic statistic) {
      return [other = request.with(statistic)](const Tensor& x) { return fold_integers(x, other); };
    };
    const auto rounded = [&](const Tensor& x) { return run_statistic_kernel(x, request).first; };
    return (is_spread(request.statistic) ? exact_spread : exact_quantile)(
        input, rounded, extreme(Statistic::kMin), extreme(Statistic::kMax));
  }
  const Scaling scaling = traits.reduction ? traits_of(*traits.reduction).scaling : Scaling{};
  return scaling.degree > 0 && input.scalar_type() == at::kDouble
             ? rescaled_statistic(input, request, scaling)
             : run_statistic_kernel(input, request).first;
}

}  // namespace evox_ops::ops
