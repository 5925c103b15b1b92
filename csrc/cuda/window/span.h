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

// Elements that lie `step` apart, in units of a pass's `inner`, form a sequence.
class Sequences {
 public:
  explicit Sequences(int64_t step) : step_(step) {}

  EVOX_INLINE int64_t step() const {
    return step_.value();
  }
  // The row of a place in its sequence, and the sequence's first place.
  EVOX_INLINE Divisor::Result locate(int64_t place) const {
    return step_.divide(place);
  }
  EVOX_INLINE int64_t steps_to_cover(int64_t distance) const {
    if (distance <= 0) {
      return 0;
    }
    return step() == 1 ? distance : step_.divide(distance - 1).quotient + 1;
  }

 private:
  Divisor step_;
};

class WindowSpans {
 public:
  explicit WindowSpans(const WindowAxis& axis)
      : axis_(axis), sequences_(axis.line(0).element_step) {}

  // Cuts each sequence into chunks of `length`. These lie as the elements do, `step` apart.
  static WindowSpans chunks(int64_t size, int64_t step, int64_t length) {
    WindowSpans spans({size, ceil_div(size, length * step) * step, length, 1, 0, 1, step});
    spans.is_chunked_ = true;
    return spans;
  }

  EVOX_INLINE const WindowAxis& axis() const {
    return axis_;
  }
  EVOX_INLINE int64_t step() const {
    return sequences_.step();
  }

  // The most elements that one window holds.
  int64_t reach() const {
    WindowLine longest = axis_.line(0);
    longest.element_count = ceil_div(axis_.size, step());
    return longest.reach();
  }

  EVOX_INLINE WindowSpan of(int64_t output) const {
    if (axis_.base_dilation != 1) {
      return among_holes(output);
    }
    // Without holes, `step` is the window's dilation, and no line has to be solved for.
    int64_t start = output * axis_.stride - axis_.low;
    if (is_chunked_) {
      start += (output - sequences_.locate(output).remainder) * (axis_.window - 1);
    }
    const int64_t skipped = sequences_.steps_to_cover(-start);
    const int64_t first = start + skipped * step();
    return {first, smaller(axis_.window - skipped, sequences_.steps_to_cover(axis_.size - first))};
  }

 private:
  EVOX_OUT_OF_LINE WindowSpan among_holes(int64_t output) const {
    const WindowLine line = axis_.line(output);
    const int64_t begin = line.begin(output - line.first_output);
    const int64_t count = line.end(output - line.first_output) - begin;
    return {count > 0 ? line.first_element + begin * line.element_step : 0, count};
  }

  WindowAxis axis_;
  Sequences sequences_;
  bool is_chunked_ = false;
};

}  // namespace evox_ops::cuda
