// What rolling_pair and its derivatives share.
#pragma once

#include "core/pair/statistic.h"
#include "ops/reduce/digits.h"
#include "ops/rolling/rolling.h"

namespace evox_ops::ops {

inline constexpr Name kRollingPair = "rolling_pair";

// A call whose arguments have been checked.
struct PairRequest {
  PairStatistic statistic;
  at::SymDimVector sizes;  // to which x and y broadcast
  int64_t dim;
  WindowDim windows;
  c10::SymInt min_count;
  double correction;

  // From the arguments of _rolling_pair. `geometry` is a window, a stride, and a low and a high
  // pad.
  static PairRequest of(at::SymDimVector sizes,
                        Name function,
                        int64_t dim,
                        c10::SymIntArrayRef geometry,
                        c10::SymInt min_count,
                        double correction);
  static PairRequest of(const Call& call);

  std::vector<c10::SymInt> geometry() const;

  // For concrete sizes.
  WindowPass to_pass() const;

  // Calls _rolling_pair, for operands that have all the dims.
  Tensor call(const Tensor& x, const Tensor& y) const;
  // The same for a kernel, which need not go through the dispatcher.
  Tensor compute(const Tensor& x, const Tensor& y) const;

  // Float64 would round away the differences among large int64, such as timestamps. So each line
  // of those moves as near to 0 as it can without crossing it.
  Tensor without_level(const Tensor& operand) const;
  // `of_operand(operand)`, with the digits of each window even if an int64 line spans 2^53 or more.
  Tensor with_all_digits(const Tensor& operand,
                         const Tensor& other,
                         const OfSlices& of_operand) const;
};

extern const Formula kRollingPairFormula;

}  // namespace evox_ops::ops
