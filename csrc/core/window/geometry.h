// Which real elements each window holds, along one dim. Padding and holes exist only as arithmetic.
#pragma once

#include <cstdint>

#include "core/base/lanes.h"

namespace evox_ops {

// No dilated size, dilated window or pad exceeds this, so sums of a few of them fit int64.
inline constexpr int64_t kMaxWindowSpan = int64_t{1} << 61;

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

namespace detail {

struct Bezout {
  int64_t gcd;
  int64_t coefficient;  // a * coefficient = gcd (mod b)
};

EVOX_INLINE Bezout extended_gcd(int64_t a, int64_t b) {
  Bezout previous{a, 1};
  Bezout current{b, 0};
  while (current.gcd != 0) {
    const int64_t quotient = previous.gcd / current.gcd;
    const Bezout next{previous.gcd - quotient * current.gcd,
                      previous.coefficient - quotient * current.coefficient};
    previous = current;
    current = next;
  }
  return previous;
}

}  // namespace detail

// Element i lies at low + i * base_dilation. Output j takes what lies at
// j * stride + k * window_dilation, for each k below `window`.
struct WindowAxis {
  int64_t size;
  int64_t out_size;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t low = 0;
  int64_t base_dilation = 1;
  int64_t window_dilation = 1;

  EVOX_INLINE bool is_identity() const {
    return window == 1 && stride == 1 && low == 0 && base_dilation == 1 && out_size == size;
  }

  EVOX_INLINE int64_t dilated_window() const {
    return (window - 1) * window_dilation + 1;
  }

  // How many elements lie before a place.
  EVOX_INLINE int64_t elements_before(int64_t place) const {
    return smaller(larger<int64_t>(ceil_div(place - low, base_dilation), 0), size);
  }

  // The axis of outputs [first, first + count) alone. Its element 0 is this axis's element
  // elements_before(first * stride).
  EVOX_INLINE WindowAxis slice(int64_t first, int64_t count) const {
    const int64_t begin = elements_before(first * stride);
    WindowAxis part = *this;
    part.size = elements_before((first + count - 1) * stride + dilated_window()) - begin;
    part.out_size = count;
    part.low = part.size == 0 ? 0 : low + begin * base_dilation - first * stride;
    return part;
  }

  // The axis whose windows hold only the positions [first, first + count) of this one's.
  EVOX_INLINE WindowAxis with_positions(int64_t first, int64_t count) const {
    WindowAxis part = *this;
    part.window = count;
    part.low = low - first * window_dilation;
    return part;
  }

  // Window dilation splits the outputs into residue classes that share no element.
  EVOX_INLINE int64_t line_count() const {
    return smaller(window_dilation / detail::extended_gcd(stride, window_dilation).gcd, out_size);
  }

  EVOX_INLINE WindowLine line(int64_t first_output) const {
    if (window_dilation == 1) {
      return {0, 1, out_size, 0, 1, size, low, base_dilation, stride, window};
    }
    const int64_t stride_gcd = detail::extended_gcd(stride, window_dilation).gcd;
    const auto [base_gcd, inverse] = detail::extended_gcd(base_dilation, window_dilation);
    WindowLine line{};
    line.first_output = first_output;
    line.output_step = window_dilation / stride_gcd;
    line.output_count = ceil_div(out_size - first_output, line.output_step);
    line.element_step = window_dilation / base_gcd;
    line.spacing = base_dilation / base_gcd;
    line.stride = stride / stride_gcd;
    line.window = window;
    // Its elements are the i with i * base_dilation = start (mod window_dilation).
    const int64_t start = first_output * stride - low;
    const auto residue = static_cast<int64_t>(static_cast<__int128_t>(start / base_gcd) * inverse %
                                              line.element_step);
    const int64_t first = residue < 0 ? residue + line.element_step : residue;
    if (start % base_gcd == 0 && first < size) {
      line.first_element = first;
      line.element_count = ceil_div(size - first, line.element_step);
      line.offset = (first * base_dilation - start) / window_dilation;
    }
    return line;
  }
};

}  // namespace evox_ops
