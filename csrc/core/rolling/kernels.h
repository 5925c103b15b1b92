// What a device implements for rolling and its derivatives.
#pragma once

#include <cstdint>
#include <optional>

#include "core/pair/statistic.h"
#include "core/reduce/kernels.h"
#include "core/rolling/statistic.h"
#include "core/sort/kernels.h"
#include "core/window/form.h"

namespace evox_ops {

// A statistic that is an index or a count goes to `picks`.
struct RollingCall : Windows {
  Rolling rolling;
  Picks order_picks{};  // of a quantile or a last

  // The narrowest that holds every element, count, index and correction exactly.
  DType accumulator() const {
    const bool is_indexed = traits_of(rolling.statistic).is_indexed;
    if (is_indexed && (input.dtype == DType::kInt64 || input.dtype >= DType::kUInt16)) {
      return DType::kInt64;
    }
    int64_t most_numbers = 1;
    for (const WindowAxis& axis : form.axes) {
      most_numbers *= smaller(axis.window, axis.size);
    }
    const bool fits =
        (input.dtype == DType::kFloat32 || size_of(input.dtype) <= 2) &&
        out.dtype != DType::kFloat64 && most_numbers < kMaxCount<float> &&
        (!(is_indexed || order_picks.are_wanted()) || form.input_count() < kHighest<int32_t>) &&
        (!is_spread(rolling.statistic) || rolling.has_float32_correction());
    return fits ? DType::kFloat32 : DType::kFloat64;
  }

  // The statistic whose reducer serves. A mean needs no bounds if it is rounded to a narrower
  // dtype, since that takes it back into its range.
  Statistic folded_statistic(DType accumulator) const {
    const bool is_rounded = size_of(out.dtype) < size_of(accumulator);
    return rolling.statistic == Statistic::kMean && is_rounded ? Statistic::kSum
                                                               : rolling.statistic;
  }

  // Whether an index counts along the one axis, and not through further dims.
  bool has_indices_along_axis() const {
    return rolling.index_step == form.inner && rolling.index_count == form.axes[0].size;
  }

  int64_t scratch_budget() const {
    return order_budget(form.input_count(), input.dtype, form.output_count(), out.dtype);
  }

  // Whether it asks for the quantiles of slices, of at least this length.
  bool has_quantiles_of_slices(int64_t length) const {
    return is_quantile(rolling.statistic) && form.has_one_axis() && form.axes[0].has_slices() &&
           form.axes[0].window >= length;
  }

  // The reduction that gives the same, if the windows are slices and any NaN leaves one too short.
  std::optional<Reduction> reduction_of_slices() const {
    const StatisticTraits traits = traits_of(rolling.statistic);
    const WindowAxis& axis = form.axes[0];
    const bool counts_suit = is_floating(input.dtype) ? rolling.min_count == axis.window
                                                      : rolling.min_count <= axis.window;
    const bool suits = form.has_one_axis() && axis.has_slices() && counts_suit &&
                       (!traits.is_indexed || has_indices_along_axis());
    return suits ? traits.reduction : std::nullopt;
  }
};

// For windows that are slices along one axis. An index counts from its slice's start.
inline ReduceCall reduce_slices(const Windows& windows, Reduction reduction, double correction) {
  const auto [outer, axis, inner] = windows.form.pass();
  const Dims strides{axis.size * inner, axis.stride * inner, inner, 1};
  const Dims out_strides{axis.out_size * inner, inner, inner, 1};
  return {reduction,
          {outer, axis.out_size, axis.window, inner},
          {2},
          {windows.input.data, windows.input.dtype, strides},
          {is_indexed(reduction) ? nullptr : windows.out.data, windows.out.dtype, out_strides},
          {windows.picks.data, windows.picks.dtype, out_strides},
          correction};
}

// The same for a quantile.
inline QuantileCall quantiles_of_slices(const RollingCall& call) {
  const ReduceCall slices = reduce_slices(call, Reduction::kSum, 0);
  return {
      slices.sizes,    2, slices.input, slices.values, {call.rolling.q, call.rolling.least_count()},
      call.order_picks};
}

// What may have happened to the sums and squares of a statistic of float64.
struct RangeFaults {
  bool overflow = false;
  bool underflow = false;
};

// A contiguous tensor.
template <class Byte>
struct Dense {
  Byte* data = nullptr;
  DType dtype = DType::kFloat32;
};

// The gradient of a rolling var or std along one dim, or with two inputs those of rolling_pair.
struct SpreadGradientCall {
  Rolling rolling;
  WindowPass pass;
  Dense<const std::byte> grad;
  Dense<const std::byte> inputs[2];
  Dense<std::byte> outs[2];  // null for one that is not wanted
  PairStatistic of_pair{};

  int operands() const {
    return inputs[1].data != nullptr ? 2 : 1;
  }
  bool has_input_of(DType dtype) const {
    return inputs[0].dtype == dtype || inputs[1].dtype == dtype;
  }
  EVOX_INLINE PairRule pair_rule() const {
    return {of_pair, static_cast<double>(rolling.least_count()), rolling.correction};
  }
};

struct RollingKernels {
  RangeFaults (*fold)(const RollingCall& call);
  // Returns false for a call that it cannot do accurately, or in little memory.
  bool (*spread_gradient)(const SpreadGradientCall& call);

  static const RollingKernels kCpu;
  static const RollingKernels kCuda;
};

}  // namespace evox_ops
