// A *strip* is the box of elements that some neighbouring windows along one axis hold. Padding is
// no part of it, so a window may be of any length.
#pragma once

#include <algorithm>

#include "core/rolling/order.h"
#include "cpu/base/runtime.h"
#include "cpu/rolling/order/order.h"

namespace evox_ops::cpu {

// Longer strips take fewer elements twice, but more memory.
inline constexpr int64_t kRowsPerOverlap = 3;
// Fewer do not repay the buckets of the sort.
inline constexpr int64_t kMinStripElements = 512;
// An element costs about this many cheap operations.
inline constexpr int64_t kStripElementCost = 16;

struct StripPlan {
  SteppedAxes axes;
  size_t sliding;
  int64_t outputs{};   // of a strip
  int64_t elements{};  // the most in a strip
  int64_t strips = 1;

  explicit StripPlan(const WindowForm& form)
      : axes(stepped_axes(form)), sliding(1 + (most_shared_axis(form) - form.axes.begin())) {
    int64_t slab = 1;
    for (size_t i = 0; i < axes.size(); ++i) {
      slab *= i == sliding ? 1 : std::min(axes[i].window, axes[i].size);
    }
    const SteppedAxis& along = axes[sliding];
    const int64_t overlap = std::max<int64_t>(std::min(along.window, along.size) - along.stride, 0);
    const int64_t rows = std::max(kRowsPerOverlap * overlap,
                                  ceil_div(kMinStripElements, std::max<int64_t>(slab, 1)));
    outputs = std::min(ceil_div(rows, along.stride), along.out_size);
    elements = slab * std::min((outputs - 1) * along.stride + along.window, along.size);
    for (size_t i = 0; i < axes.size(); ++i) {
      strips *= strips_along(i);
    }
  }

  bool has_narrow_ranks() const {
    return elements <= kHighest<int32_t>;
  }
  // Two ranks, a copy and a few bits for each element.
  int64_t sorting_bytes(DType dtype) const {
    return elements * ((has_narrow_ranks() ? 8 : 16) + size_of(dtype)) + elements / 2;
  }

  int64_t strips_along(size_t axis) const {
    return axis == sliding ? ceil_div(axes[axis].out_size, outputs) : axes[axis].out_size;
  }
};

// Its elements are numbered row-major, as [before, rows, after].
struct Strip {
  struct Side {
    int64_t length;
    int64_t step;
  };

  SmallVector<Side, 5> sides;  // from the last axis, and as few as can be
  int64_t origin = 0;
  int64_t before = 1;
  int64_t rows = 0;
  int64_t after = 1;
  int64_t first_output = 0;  // along the sliding axis
  int64_t outputs = 0;
  int64_t out_origin = 0;

  Strip(const StripPlan& plan, int64_t index) {
    for (size_t i = plan.axes.size(); i-- > 0;) {
      const SteppedAxis& axis = plan.axes[i];
      const int64_t most = i == plan.sliding ? plan.outputs : 1;
      const int64_t first = index % plan.strips_along(i) * most;
      const int64_t count = std::min(most, axis.out_size - first);
      const int64_t length = axis.end(first + count - 1) - axis.begin(first);
      index /= plan.strips_along(i);
      origin += axis.begin(first) * axis.step;
      out_origin += first * axis.out_step;
      if (!sides.empty() && sides.back().length * sides.back().step == axis.step) {
        sides[sides.size() - 1].length *= length;
      } else if (length != 1) {
        sides.push_back({length, axis.step});
      }
      if (i == plan.sliding) {
        rows = length;
        first_output = first;
        outputs = count;
      } else {
        (i < plan.sliding ? before : after) *= length;
      }
    }
    if (sides.empty()) {
      sides.push_back({1, 1});
    }
  }

  int64_t size() const {
    return before * rows * after;
  }

  int64_t offset_of(int64_t element) const {
    int64_t offset = origin;
    for (size_t i = 0; i + 1 < sides.size(); ++i) {
      offset += element % sides[i].length * sides[i].step;
      element /= sides[i].length;
    }
    return offset + element * sides.back().step;
  }
};

// Slides a window through a strip. `move(element, change)` adds an element with 1 and removes it
// with -1, and says whether it is a number. `put(output, count, last_row)` is called for each
// window that has enough numbers. Its last row may be padding.
template <class Move, class Put>
void slide_through(const Strip& strip,
                   const SteppedAxis& along,
                   const RollingCall& call,
                   const Move& move,
                   const Put& put) {
  const OrderResults results(call);
  const int64_t least = call.rolling.least_count();
  int64_t count = 0;
  const auto move_rows = [&](int64_t begin, int64_t end, int64_t change) {
    for (int64_t top = 0; top < strip.before * strip.rows; top += strip.rows) {
      for (int64_t i = (top + begin) * strip.after; i < (top + end) * strip.after; ++i) {
        count += change * move(i, change);
      }
    }
  };
  const int64_t first_row = along.begin(strip.first_output);
  int64_t begin = 0;
  int64_t end = 0;
  for (int64_t i = 0; i < strip.outputs; ++i) {
    const int64_t window = strip.first_output + i;
    const int64_t next_begin = along.begin(window) - first_row;
    const int64_t next_end = along.end(window) - first_row;
    move_rows(begin, std::min(next_begin, end), -1);
    move_rows(std::max(next_begin, end), next_end, 1);
    begin = next_begin;
    end = next_end;
    const int64_t output = strip.out_origin + i * along.out_step;
    count < least ? results.put_none(output)
                  : put(output, count, along.last_position(window) - first_row);
  }
}

// Each thread makes a Runner, which takes so many bytes, and has it run some strips.
template <class Runner>
void run_strips(const RollingCall& call, const StripPlan& plan, int64_t bytes) {
  const int64_t most_threads =
      std::max<int64_t>(call.scratch_budget() / std::max<int64_t>(bytes, 1), 1);
  const int64_t grain =
      std::max(ceil_div(kGrainElements / kStripElementCost, plan.elements + plan.outputs),
               ceil_div(plan.strips, most_threads));
  parallel_for(plan.strips, grain, [&](int64_t begin, int64_t end) {
    Runner runner(call, plan);
    for (int64_t index = begin; index < end; ++index) {
      runner.run(Strip(plan, index));
    }
  });
}

}  // namespace evox_ops::cpu
