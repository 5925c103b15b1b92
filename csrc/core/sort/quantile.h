// NumPy's "linear" quantile, for whole slices and for windows.
#pragma once

#include <cstdint>

#include "core/base/lanes.h"

namespace evox_ops {

// Where a quantile lies among sorted numbers: at position `lower`, or a fraction beyond it.
struct QuantilePlace {
  int64_t lower;
  double fraction;

  EVOX_INLINE int64_t upper() const {
    return fraction > 0 ? lower + 1 : lower;
  }
};

// For a count of at least 1.
EVOX_INLINE QuantilePlace place_of_quantile(double q, int64_t count) {
  const double position = q * static_cast<double>(count - 1);
  const int64_t lower =
      position < 0x1p63 ? smaller(static_cast<int64_t>(position), count - 1) : count - 1;
  const auto whole = static_cast<double>(lower);
  return {lower, lower < count - 1 && position > whole ? position - whole : 0};
}

// A weighted mean cannot overflow, and keeps an infinity. Only between -inf and inf is it NaN.
template <class V>
EVOX_INLINE V interpolate(V low, V high, V fraction) {
  const V mean = (1 - fraction) * low + fraction * high;
  return fraction == 0 ? low : (fraction == 1 ? high : smaller(larger(mean, low), high));
}

}  // namespace evox_ops
