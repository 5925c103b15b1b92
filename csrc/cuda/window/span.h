// The real elements of any one window, found without a look at its neighbours.
#pragma once

#include <cstdint>

#include "core/window/geometry.h"
#include "cuda/base/indexing.h"

namespace evox_ops::cuda {

// The elements first + q * step, for each q below `count`. An empty span may have any `first`.
struct WindowSpan {
  int64_t first;
  int64_t count;
};

class WindowSpans {
 public:
  explicit WindowSpans(const WindowAxis& axis) : axis_(axis), step_(axis.line(0).element_step) {}

  EVOX_INLINE const Divisor& step() const {
    return step_;
  }

  // The most elements that one window holds.
  int64_t reach() const {
    WindowLine longest = axis_.line(0);
    longest.element_count = ceil_div(axis_.size, step_.value());
    return longest.reach();
  }

  EVOX_INLINE WindowSpan of(int64_t output) const {
    if (axis_.base_dilation != 1) {
      return among_holes(output);
    }
    // Without holes, `step` is the window's dilation, and no line has to be solved for.
    const int64_t start = output * axis_.stride - axis_.low;
    const int64_t skipped = steps_to_cover(-start);
    const int64_t first = start + skipped * step_.value();
    return {first, smaller(axis_.window - skipped, steps_to_cover(axis_.size - first))};
  }

 private:
  EVOX_INLINE int64_t steps_to_cover(int64_t distance) const {
    return distance > 0 ? step_.divide(distance - 1).quotient + 1 : 0;
  }

  EVOX_OUT_OF_LINE WindowSpan among_holes(int64_t output) const {
    const WindowLine line = axis_.line(output);
    const int64_t begin = line.begin(output - line.first_output);
    const int64_t count = line.end(output - line.first_output) - begin;
    return {count > 0 ? line.first_element + begin * line.element_step : 0, count};
  }

  WindowAxis axis_;
  Divisor step_;
};

}  // namespace evox_ops::cuda
