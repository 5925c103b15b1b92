// Which kernel computes a call of `rolling`.

#include <algorithm>
#include <numeric>

#include "ops/base/tensors.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/request.h"
#include "ops/rolling/rolling.h"
#include "ops/window/call.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

Tensor extreme_integers(const Tensor& input, Statistic statistic, const WindowShape& shape) {
  const bool is_max = statistic == Statistic::kMax;
  const Computation computation = input.scalar_type() == at::kBool
                                      ? (is_max ? Computation::kOr : Computation::kAnd)
                                      : (is_max ? Computation::kMax : Computation::kMin);
  return fold_from_number(as_contiguous(input), is_max ? kLowest<double> : kHighest<double>,
                          computation, shape);
}

// Whether the windows are slices that any NaN makes NaN, and that share few elements.
bool is_plain_reduction(const Tensor& input, const RollingRequest& request) {
  constexpr int64_t kMaxReadsOfAnElement = 4;
  int64_t reads = 1;
  const auto has_slices = [&](const WindowDim& dim) {
    if (dim.size < dim.window || dim.low != 0 || dim.high != 0) {
      return false;
    }
    const int64_t sharers = dim.stride >= dim.window ? 1 : dim.out_size().expect_int();
    reads *= std::min(sharers, kMaxReadsOfAnElement + 1);
    return reads <= kMaxReadsOfAnElement;
  };
  return request.statistic != Statistic::kCount && !traits_of(request.statistic).is_indexed &&
         (input.is_floating_point() ? request.needs_whole_windows()
                                    : request.min_count <= request.positions()) &&
         std::all_of(request.shape.dims().begin(), request.shape.dims().end(), has_slices);
}

Tensor reduce_slices(Tensor slices, const RollingRequest& request) {
  at::DimVector within;
  for (const int64_t named : request.dims) {
    const WindowDim& dim = request.shape.dims()[named];
    within.push_back(slices.dim());
    slices = slices.unfold(named, dim.window.expect_int(), dim.stride.min(dim.size).expect_int());
  }
  const Request reduction{.op = kRolling,
                          .reduction = parse_reduction(traits_of(request.statistic).name),
                          .dims = within,
                          .keepdim = false,
                          .correction = request.correction};
  return std::get<0>(run_kernel(reduction, slices, Wanted::kValues));
}

// The kernels number the elements only of dims that are neighbours.
Tensor indices_in_scattered_dims(const Tensor& input, RollingRequest request) {
  at::DimVector order;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (!std::binary_search(request.dims.begin(), request.dims.end(), dim)) {
      order.push_back(dim);
    }
  }
  order.append(request.dims);
  request.shape = request.shape.permuted(order);
  std::iota(request.dims.begin(), request.dims.end(), input.dim() - std::ssize(request.dims));
  return compute_statistic(input.permute(order), request).permute(inverse_of(order)).contiguous();
}

Tensor run_statistic_kernel(const Tensor& input,
                            const RollingRequest& request,
                            RangeFaults* faults = nullptr) {
  const at::IntArrayRef dims = request.dims;
  const bool folds_integers = folds_short_windows(request.statistic, input);
  const at::ScalarType dtype = result_dtype(request.statistic, input.scalar_type());
  Tensor out =
      allocate_windows(kRolling, /*is_meta=*/false, request.shape, input.options().dtype(dtype));
  WindowCall call{Computation::kAdd,
                  folds_integers ? WindowResult::kValues : WindowResult::kStatistic};
  call.init = as_constant(0, at::kLong, 0);
  call.rolling = {request.statistic, request.min_count.expect_int(), request.correction};
  if (!dims.empty() && input.numel() > 0) {
    const at::IntArrayRef sizes = input.sizes();
    call.rolling.index_step = c10::multiply_integers(sizes.slice(dims.back() + 1));
    call.rolling.index_count =
        c10::multiply_integers(sizes.slice(dims.front())) / call.rolling.index_step;
  }
  const bool is_value = folds_integers || out.is_floating_point();
  const RangeFaults found = run_window_kernel(kRolling, std::move(call), input, request.shape,
                                              is_value ? out : Tensor(), is_value ? Tensor() : out);
  if (faults != nullptr) {
    *faults = found;
  }
  return out;
}

// No wider type can take float64's sums and squares. So as in `reduce`, the windows in which they
// left its range are computed again from scaled elements.
Tensor real_statistic_of_doubles(const Tensor& input, const RollingRequest& request) {
  using Scales = Rescaling<double>;
  const Scaling scaling = traits_of(parse_reduction(traits_of(request.statistic).name)).scaling;
  const auto at_scale = [&](double scale) {
    const Tensor scaled = run_statistic_kernel(input.mul(scale), request);
    for (int power = 0; power < scaling.degree; ++power) {
      scaled.div_(scale);
    }
    return scaled;
  };
  RangeFaults faults;
  Tensor out = run_statistic_kernel(input, request, &faults);
  if (faults.underflow && scaling.underflows) {
    // Large elements overflow as they grow. They are equal, if the first result was tiny.
    const Tensor grown = at_scale(Scales::kGrow);
    out = grown.where(out.lt(Scales::kTinyNorm).logical_and_(grown.lt(kHighest<double>)), out);
  }
  if (faults.overflow) {
    const Tensor is_finite = out.isfinite();
    out = out.where(is_finite, at_scale(Scales::kShrink));
  }
  return out;
}

// float64 holds the integers up to this exactly.
constexpr int64_t kExactIntegers = int64_t{1} << 53U;

// Only the CPU can look at the values without waiting for a device.
bool may_lose_digits(const Tensor& input) {
  return input.scalar_type() == at::kLong && input.numel() > 0 &&
         (!input.is_cpu() || input.min().item<int64_t>() < -kExactIntegers ||
          input.max().item<int64_t>() > kExactIntegers);
}

// A window that spans less than half of kExactIntegers keeps its differences modulo that, counted
// either from 0 or from the middle. In the other count it may wrap round, which only widens it.
Tensor spread_of_large_integers(const Tensor& input, const RollingRequest& request) {
  const Tensor residues = input.bitwise_and(kExactIntegers - 1);
  const Tensor exact =
      run_statistic_kernel(residues, request)
          .minimum(run_statistic_kernel(residues.bitwise_xor(kExactIntegers / 2), request));
  // In units of a quarter, which cannot overflow.
  const Tensor quarters = input.div(kExactIntegers / 4, "floor");
  const Tensor is_narrow = extreme_integers(quarters, Statistic::kMax, request.shape)
                               .sub(1)
                               .le(extreme_integers(quarters, Statistic::kMin, request.shape));
  return exact.where(is_narrow, run_statistic_kernel(input, request));
}

}  // namespace

at::ScalarType result_dtype(Statistic statistic, at::ScalarType input) {
  const StatisticTraits traits = traits_of(statistic);
  if (traits.is_indexed || statistic == Statistic::kCount) {
    return at::kLong;
  }
  if (traits.is_selection || at::isFloatingType(input)) {
    return input;
  }
  return traits.is_real ? c10::get_default_dtype_as_scalartype() : at::kLong;
}

bool folds_short_windows(Statistic statistic, const Tensor& input) {
  return !input.is_floating_point() &&
         (statistic == Statistic::kSum || statistic == Statistic::kMin ||
          statistic == Statistic::kMax);
}

Tensor compute_statistic(const Tensor& input, const RollingRequest& request) {
  const Statistic statistic = request.statistic;
  const StatisticTraits traits = traits_of(statistic);
  const at::IntArrayRef dims = request.dims;
  check_fits_memory(kRolling, request.shape.out_sizes(),
                    result_dtype(statistic, input.scalar_type()));
  if (is_plain_reduction(input, request)) {
    return reduce_slices(input, request);
  }
  if (folds_short_windows(statistic, input) && traits.is_selection) {
    return extreme_integers(input, statistic, request.shape);
  }
  if (traits.is_indexed && !dims.empty() && dims.back() - dims.front() >= std::ssize(dims)) {
    return indices_in_scattered_dims(input, request);
  }
  if (is_spread(statistic) && may_lose_digits(input)) {
    return spread_of_large_integers(input, request);
  }
  return traits.is_real && input.scalar_type() == at::kDouble
             ? real_statistic_of_doubles(input, request)
             : run_statistic_kernel(input, request);
}

}  // namespace evox_ops::ops
