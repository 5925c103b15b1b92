// What a device implements for reduce, nanmin and nanmax.
#pragma once

#include <algorithm>

#include "core/base/operands.h"
#include "core/reduce/reduction.h"

namespace evox_ops {

struct ReduceCall {
  Reduction reduction{};
  Dims sizes;  // the input's, none of them 0
  Dims reduced_dims;
  Input input;
  // Both have the input's rank, and are contiguous.
  Output values;
  Output indices;
  double correction = 1;
  bool skips_nan = false;  // only for floating-point input

  bool is_reduced(size_t dim) const {
    return std::find(reduced_dims.begin(), reduced_dims.end(), static_cast<int64_t>(dim)) !=
           reduced_dims.end();
  }

  // The type of the state for slices of `count` elements. Results in float64 have all their digits.
  DType accumulator(int64_t count) const {
    const bool is_wide = values.data != nullptr && values.dtype == DType::kFloat64;
    return is_wide ? DType::kFloat64 : accumulator_dtype(reduction, input.dtype, count);
  }

  // The loops over the outputs. Operand 0 is the input, and 1 the output.
  Layout kept_layout() const {
    const Output& out = values.data != nullptr ? values : indices;
    return make_layout(sizes, {&input.strides, &out.strides},
                       [&](size_t dim) { return !is_reduced(dim); });
  }

  // The loops over one output's elements. Operand 0 is the input, and 1 the row-major index.
  Layout reduced_layout() const {
    Dims index_strides(sizes.size());
    int64_t step = is_indexed(reduction) ? 1 : 0;
    for (size_t dim = sizes.size(); dim-- > 0;) {
      index_strides[dim] = step;
      step *= is_reduced(dim) ? sizes[dim] : 1;
    }
    return make_layout(sizes, {&input.strides, &index_strides},
                       [&](size_t dim) { return is_reduced(dim); });
  }
};

struct ReduceKernels {
  void (*reduce)(const ReduceCall& call);

  static const ReduceKernels kCpu;
  static const ReduceKernels kCuda;
};

}  // namespace evox_ops
