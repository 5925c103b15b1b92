// Which real elements each window holds: how an axis splits into lines.
#pragma once

#include <cstdint>

#include "core/base/lanes.h"
#include "core/window/axis.h"
#include "core/window/line.h"

namespace evox_ops {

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

EVOX_INLINE int64_t WindowAxis::line_count() const {
  return smaller(window_dilation / detail::extended_gcd(stride, window_dilation).gcd, out_size);
}

EVOX_INLINE WindowLine WindowAxis::line(int64_t first_output) const {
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
  const auto residue =
      static_cast<int64_t>(static_cast<__int128_t>(start / base_gcd) * inverse % line.element_step);
  const int64_t first = residue < 0 ? residue + line.element_step : residue;
  if (start % base_gcd == 0 && first < size) {
    line.first_element = first;
    line.element_count = ceil_div(size - first, line.element_step);
    line.offset = (first * base_dilation - start) / window_dilation;
  }
  return line;
}

}  // namespace evox_ops
