// The one choice among the CPU's ways to fold windows. Any of them gives the same results.
#pragma once

#include <cstdint>

#include "core/rolling/kernels.h"
#include "core/window/kernels.h"

namespace evox_ops::cpu {

// A pattern shows the call's form, with its windowed dims in capitals.
enum class WindowRoute : uint8_t {
  kPasses,      // [outer, A, ..., B, inner], any call: one dim after another
  kSlices,      // [outer, N, inner], whole windows that share no element: the kernels of reduce
  kPooling,     // [outer, H, W, channels], the picks of small windows: each where it lies
  kMorphology,  // [outer, H, W, few], max or min at every place of long rows: a row at a time
  kSeries,      // [outer, N, inner], a statistic: block scans in registers
  kDirect,      // the same with a short window: each by itself
  kLanes,    // [outer, A, ..., B, inner], an order statistic of short windows: a line in each lane
  kStrips,   // the same with any window: a line at a time, in O(log w)
  kTallies,  // the same for 8 and 16 bits: a count for each value
  kLasts,    // [outer, N, inner], the last number of any window: a running count
};

WindowRoute choose_route(const WindowCall& call);
WindowRoute choose_route(const RollingCall& call, DType accumulator);

}  // namespace evox_ops::cpu
