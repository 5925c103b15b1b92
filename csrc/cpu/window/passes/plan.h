// How a window call is cut up. A tile is several items of the batch, or a band of outputs along the
// first dim that has a window. The plan depends on the call alone, so the thread count cannot
// change a result.
#pragma once

#include <cstdint>

#include "core/window/kernels.h"
#include "cpu/rolling/loops.h"
#include "cpu/window/passes/loops.h"
#include "cpu/window/passes/pass.h"

namespace evox_ops::cpu {

struct WindowPlan {
  DType accumulator;
  StatisticLoops statistic;  // for kStatistic
  WindowLoops loops;
  StateFormat format;
  // Whether the elements, and the results, are states as they lie.
  bool reads_in_place = false;
  bool writes_in_place = false;

  int64_t batch = 1;  // the product of the leading dims that have no window
  WindowAxes axes;    // the other dims; never none
  // Elements per step along axes[0].
  int64_t input_row = 1;
  int64_t output_row = 1;
  // Whether elements are combined often enough to repay a look at them first.
  bool is_busy{};

  int64_t items_per_tile = 1;
  int64_t band{};
  // A tile takes in this many positions of the window along axes[0] at a time.
  int64_t positions{};
  // These two keep the scratch memory of all threads together within the call's budget.
  int64_t max_sliding_bytes{};
  int64_t max_threads{};

  WindowPlan(const WindowCall& call, DType accumulator);

  int64_t band_count() const {
    return ceil_div(axes[0].out_size, band);
  }
};

}  // namespace evox_ops::cpu
