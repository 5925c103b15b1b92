// What a device implements for ewm and its derivatives.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/dtype.h"

namespace evox_ops {

// What a scan gives at each position. Those after kStd are for the derivatives.
enum class Term : uint8_t {
  kMean,
  kVar,
  kStd,
  kOldShare,       // of the weight, that the earlier numbers hold
  kNewShare,       // and that this one holds
  kOldPairs,       // the share of the weight of all pairs that those of earlier numbers hold
  kNewPairs,       // and that those with this number hold
  kHalfDeviation,  // from the mean of the earlier numbers, halved so that it cannot overflow
  kCarry,          // the sum of the earlier values, each times the factors between it and here
};

struct Ewm {
  Term term;
  double alpha = 1;
  int64_t min_count = 0;
};

// The tensors are contiguous, and of shape [outer, length, inner].
struct EwmCall {
  Ewm ewm;
  int64_t outer;
  int64_t length;
  int64_t inner;
  bool is_reversed;
  const std::byte* inputs[2];  // the values, and for kCarry the factors
  DType dtype;
  std::byte* out;
  DType out_dtype;  // floating-point
};

struct EwmKernels {
  void (*scan)(const EwmCall& call);

  static const EwmKernels kCpu;
  static const EwmKernels kCuda;
};

}  // namespace evox_ops
