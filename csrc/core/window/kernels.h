// What a device implements for reduce_window and its derivatives.
#pragma once

#include <cstdint>

#include "core/base/operands.h"
#include "core/rolling/statistic.h"
#include "core/window/axis.h"
#include "core/window/computation.h"
#include "core/window/passes.h"
#include "core/window/product_call.h"

namespace evox_ops {

// All tensors are contiguous. The input may be empty. The floats or integers that come out, and the
// init values, have its dtype, but for a sum of integers as int64 and for a statistic.
struct WindowCall {
  Computation computation{};
  WindowResult result{};
  WindowAxes axes{};
  Input input{};
  Input weights{};  // for kExpSums and kDistances
  // The init values, or with weights the shifts. Each serves an equally long run of outputs.
  Input init{};
  int64_t init_count = 1;
  Output out{};    // for kPicks, it may be unwanted
  Output picks{};  // for kPicks, and in place of `out` for a statistic that is an index or a count
  Rolling rolling{};

  int64_t input_count() const {
    return count(&WindowAxis::size);
  }
  int64_t output_count() const {
    return count(&WindowAxis::out_size);
  }

  DType accumulator() const {
    if (result == WindowResult::kStatistic) {
      return statistics_accumulator();
    }
    return accumulator_dtype(result, out.data != nullptr ? out.dtype : input.dtype, input_count());
  }

  // The statistic whose reducer serves. A mean needs no bounds if it is rounded to a narrower
  // dtype, since that takes it back into its range.
  Statistic folded_statistic(DType accumulator) const {
    const bool is_rounded = size_of(out.dtype) < size_of(accumulator);
    return rolling.statistic == Statistic::kMean && is_rounded ? Statistic::kSum
                                                               : rolling.statistic;
  }

 private:
  // The narrowest that holds every element, count and index exactly.
  DType statistics_accumulator() const {
    const bool is_indexed = traits_of(rolling.statistic).is_indexed;
    const bool is_wide_unsigned = input.dtype >= DType::kUInt16;
    if (is_indexed && (input.dtype == DType::kInt64 || is_wide_unsigned)) {
      return DType::kInt64;
    }
    int64_t most_numbers = 1;
    for (const WindowAxis& axis : axes) {
      most_numbers *= smaller(axis.window, axis.size);
    }
    const bool fits = (input.dtype == DType::kFloat32 || size_of(input.dtype) <= 2) &&
                      out.dtype != DType::kFloat64 && most_numbers < kMaxCount<float> &&
                      (!is_indexed || input_count() < kHighest<int32_t>);
    return fits ? DType::kFloat32 : DType::kFloat64;
  }

  int64_t count(int64_t WindowAxis::* size) const {
    int64_t product = 1;
    for (const WindowAxis& axis : axes) {
      product *= axis.*size;
    }
    return product;
  }
};

// What may have happened to the sums and squares of a statistic of float64.
struct RangeFaults {
  bool overflow = false;
  bool underflow = false;
};

// The gradient of a rolling var or std along one dim. All three tensors are contiguous, and of one
// floating-point dtype.
struct SpreadGradientCall {
  Rolling rolling;
  WindowPass pass;
  DType dtype;
  const std::byte* input;
  const std::byte* grad;
  std::byte* out;
};

struct WindowKernels {
  RangeFaults (*fold)(const WindowCall& call);
  // Returns false for a call that it cannot do accurately, or in little memory.
  bool (*spread_gradient)(const SpreadGradientCall& call);
  void (*product)(const ProductCall& call);

  static const WindowKernels kCpu;
  static const WindowKernels kCuda;
};

}  // namespace evox_ops
