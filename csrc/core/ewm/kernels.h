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
  // The steps of core/ewm/gradient.h.
  kMeanSlope,
  kVarSlope,
  kStdSlope,
  kLever,
  kMeanGradient,
  kSpreadGradient,
};

// These have no derivative.
constexpr bool is_share(Term term) {
  return term >= Term::kOldShare && term <= Term::kNewPairs;
}

constexpr bool is_of_gradient(Term term) {
  return term >= Term::kMeanSlope;
}

inline constexpr int kMostScanInputs = 3;
// The size of an ewm::Summary.
inline constexpr int64_t kSummaryWords = 22;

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
  // The values, and then the factors of kCarry, the output's gradient for a slope, or the slopes
  // and levers for a gradient.
  const std::byte* inputs[kMostScanInputs];
  DType dtype;
  std::byte* out;
  DType out_dtype;  // floating-point
  // Summaries of the parts of each line that come before the input, part by part.
  const std::byte* earlier = nullptr;
  int64_t earlier_parts = 0;
  // If not null, a scan of kStd writes each line's summary here, and has no `out`.
  std::byte* summaries = nullptr;

  DType dtype_of(int input) const {
    return input > 0 && ewm.term >= Term::kMeanGradient ? DType::kFloat64 : dtype;
  }
};

struct EwmKernels {
  // Returns false for a step of the gradient that float64's range may not suit.
  bool (*scan)(const EwmCall& call);

  static const EwmKernels kCpu;
  static const EwmKernels kCuda;
};

}  // namespace evox_ops
