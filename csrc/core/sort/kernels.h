// What a device implements for lexsort, rank, and the quantiles of reduce.
#pragma once

#include <cstddef>

#include "core/base/operands.h"
#include "core/sort/quantile.h"

namespace evox_ops {

// The bytes that an order statistic may take, beside its input and output.
inline int64_t order_budget(int64_t inputs, DType dtype, int64_t outputs, DType out_dtype) {
  // An expanded input may count nearly 2^63 elements.
  const auto bytes = [](int64_t count, DType of) {
    return smaller(count, int64_t{1} << 56) * size_of(of);
  };
  return larger(3 * (bytes(inputs, dtype) + bytes(outputs, out_dtype)), int64_t{1} << 20);
}

struct QuantileCall {
  Dims sizes;  // the input's, none of them 0
  size_t dim;
  Input input;
  Output out;  // floating-point, and of size 1 along `dim`
  Quantile quantile;
  Picks picks{};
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
