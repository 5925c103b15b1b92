// NumPy's "linear" quantile, for whole slices and for windows.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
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

// How many numbers a slice has, and the two at its quantile's place and after it.
struct Bracket {
  int64_t count;
  double low;
  double high;
};

struct Quantile {
  double q;
  bool skips_nan;
  int64_t copies;  // how often each element counts

  EVOX_INLINE QuantilePlace place(int64_t count) const {
    const QuantilePlace among_all = place_of_quantile(q, larger<int64_t>(count, 1) * copies);
    if (copies == 1) {
      return among_all;
    }
    const bool is_last_copy = among_all.lower % copies == copies - 1;
    return {among_all.lower / copies, is_last_copy ? among_all.fraction : 0};
  }

  EVOX_INLINE double of_slice(const Bracket& bracket, int64_t length) const {
    return bracket.count < (skips_nan ? 1 : length)
               ? kNan<double>
               : interpolate(bracket.low, bracket.high, place(bracket.count).fraction);
  }
};

}  // namespace evox_ops
