// What a device implements for lexsort and rank.
#pragma once

#include <cstddef>

#include "core/base/operands.h"

namespace evox_ops {

struct SortKernels {
  // The first key is the primary one.
  void (*lexsort)(const Dims& sizes, size_t dim, Inputs keys, const Output& out);
  // The output has a floating-point dtype.
  void (*rank)(const Dims& sizes, size_t dim, const Input& input, const Output& out);

  static const SortKernels kCpu;
  static const SortKernels kCuda;
};

}  // namespace evox_ops
