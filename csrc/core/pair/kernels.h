// What a device implements for rolling_pair.
#pragma once

#include "core/pair/statistic.h"
#include "core/window/form.h"

namespace evox_ops {

// Each tensor has the three dims of the pass, and none is empty. The result is contiguous.
struct PairCall {
  PairRule rule;
  WindowPass pass;
  Input x;
  Input y;
  Output out;

  // The products of any other dtype fit float64.
  bool may_leave_range() const {
    return x.dtype == DType::kFloat64 || y.dtype == DType::kFloat64;
  }
};

struct PairKernels {
  void (*fold)(const PairCall& call);

  static const PairKernels kCpu;
  static const PairKernels kCuda;
};

}  // namespace evox_ops
