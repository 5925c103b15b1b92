// What a device implements for lexsort, rank, and the quantiles of reduce.
#pragma once

#include <cstddef>

#include "core/base/operands.h"
#include "core/sort/quantile.h"

namespace evox_ops {

struct QuantileCall {
  Dims sizes;  // the input's, none of them 0
  size_t dim;
  Input input;
  Output out;  // contiguous, floating-point, and of size 1 along `dim`
  Quantile quantile;
};

struct SortKernels {
  // The first key is the primary one.
  void (*lexsort)(const Dims& sizes, size_t dim, Inputs keys, const Output& out);
  // The output has a floating-point dtype.
  void (*rank)(const Dims& sizes, size_t dim, const Input& input, const Output& out);
  void (*quantile)(const QuantileCall& call);

  static const SortKernels kCpu;
  static const SortKernels kCuda;
};

}  // namespace evox_ops
