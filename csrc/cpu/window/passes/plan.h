// How a window call is cut up. A tile is several outer items, or a band of outputs along the
// first dim that has a window. The plan depends on the call alone, so the thread count cannot
// change a result.
#pragma once

#include <cstdint>

#include "core/window/form.h"
#include "cpu/window/passes/loops.h"
#include "cpu/window/passes/pass.h"

namespace evox_ops::cpu {

struct WindowPlan {
  WindowForm form;
  DType accumulator;
  WindowLoops loops;
  StateFormat format;
  // Whether the elements, and the results, are states as they lie.
  bool reads_in_place;
  bool writes_in_place;

  // Elements per step along axes[0].
  int64_t input_row;
  int64_t output_row;
  // Whether elements are combined often enough to repay a look at them first.
  bool is_busy;

  int64_t items_per_tile = 1;
  int64_t band{};
  // A tile takes in this many positions of the window along axes[0] at a time.
  int64_t positions{};
  // These two keep the scratch memory of all threads together within the call's budget.
  int64_t max_sliding_bytes{};
  int64_t max_threads{};

  WindowPlan(const Windows& call, DType accumulator, const WindowLoops& loops, bool is_idempotent);

  int64_t band_count() const {
    return ceil_div(form.axes[0].out_size, band);
  }
};

}  // namespace evox_ops::cpu
