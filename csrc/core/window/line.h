// Windows with no window dilation, as the inner loops see them.
#pragma once

#include <cstdint>

#include "core/base/lanes.h"

namespace evox_ops {

// Some outputs that follow one another on a WindowLine, split at an element `middle`: each of
// their windows begins at or before it, and ends at or after it. So each is a suffix of what lies
// before, joined to a prefix of the rest (van Herk, 1992; Gil and Werman, 1993).
struct WindowGroup {
  int64_t first;
  int64_t end;
  int64_t middle;
};

// Evenly spaced outputs, and the evenly spaced elements that they draw on. Counted along the line,
// output t holds the elements [begin(t), end(t)), and neither bound ever decreases.
struct WindowLine {
  int64_t first_output;
  int64_t output_step;
  int64_t output_count;
  int64_t first_element;
  int64_t element_step;
  int64_t element_count;
  // Element q lies at offset + q * spacing, and output t covers `window` places from t * stride.
  int64_t offset;
  int64_t spacing;
  int64_t stride;
  int64_t window;

  EVOX_INLINE int64_t begin(int64_t output) const {
    return elements_before(output * stride);
  }
  EVOX_INLINE int64_t end(int64_t output) const {
    return elements_before(output * stride + window);
  }

  // The most elements that one window holds.
  EVOX_INLINE int64_t reach() const {
    return smaller(ceil_div(window, spacing), element_count);
  }

  // The largest group that starts at output `first`.
  EVOX_INLINE WindowGroup group_from(int64_t first) const {
    const int64_t middle = end(first);
    const int64_t past = floor_div(offset + (middle - 1) * spacing, stride) + 1;
    return {first, smaller(larger(past, first + 1), output_count), middle};
  }

  EVOX_INLINE int64_t elements_before(int64_t place) const {
    const int64_t count = spacing == 1 ? place - offset : ceil_div(place - offset, spacing);
    return smaller(larger<int64_t>(count, 0), element_count);
  }
};

}  // namespace evox_ops
