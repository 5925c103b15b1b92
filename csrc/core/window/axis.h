// The windows along one dim. Padding and holes exist only as arithmetic.
#pragma once

#include <cstdint>

#include "core/base/lanes.h"

namespace evox_ops {

// No dilated size, dilated window or pad exceeds this, so sums of a few of them fit int64.
inline constexpr int64_t kMaxWindowSpan = int64_t{1} << 61;

struct WindowLine;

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

  bool is_undilated() const {
    return base_dilation == 1 && window_dilation == 1;
  }
  // The places from the first window's start to the last one's end.
  int64_t span() const {
    return (out_size - 1) * stride + dilated_window();
  }
  // The most windows that hold one element, if there is no dilation.
  int64_t reads() const {
    return smaller(ceil_div(window, stride), out_size);
  }
  // Whether the windows are slices of the input that share no element.
  bool has_slices() const {
    return window > 1 && is_undilated() && low == 0 && span() <= size && reads() == 1;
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

  // Window dilation splits the outputs into residue classes that share no element (geometry.h).
  EVOX_INLINE int64_t line_count() const;
  EVOX_INLINE WindowLine line(int64_t first_output) const;
};

}  // namespace evox_ops
