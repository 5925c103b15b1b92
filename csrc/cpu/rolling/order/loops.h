// The inner loops of the order statistics, in which each lane has a line of its own.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/rolling/statistic.h"
#include "core/sort/quantile.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Windows down one vector of columns, of the accumulator's dtype. Padding is NaN.
struct LaneWindows {
  const std::byte* rows;
  std::byte* results;
  int64_t pitch;  // of both, in elements
  int64_t window;
  int64_t stride;
  int64_t count;
  int64_t least_count;
  // For a quantile: its place for each count of numbers, with a fraction of NaN for too few, and
  // room for one vector more than the window.
  const QuantilePlace* places;
  std::byte* sorted;
  // For its picks, of which `results` gets the upper one's share. All are integers as wide as the
  // accumulator.
  struct {
    const std::byte* offsets;  // of the rows
    std::byte* sorted;
    std::byte* lower;
    std::byte* upper;
  } picks{};
};

struct OrderLoop {
  void (*slide)(const LaneWindows& windows);
  int64_t lanes;
};

template <Isa = Isa::kAvx512>
OrderLoop order_loop(Statistic statistic, DType accumulator, bool has_picks);

}  // namespace evox_ops::cpu
