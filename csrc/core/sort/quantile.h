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

// A weighted mean cannot overflow, and keeps an infinity. Only between -inf and inf is it NaN. A
// zero comes out as +0, since no kernel's order tells the two apart.
template <class V>
EVOX_INLINE V quantile_between(V low, V high, V fraction) {
  const V mean = (1 - fraction) * low + fraction * high;
  return (fraction == 0 ? low : (fraction == 1 ? high : smaller(larger(mean, low), high))) + V{};
}

// Signed integers that sort as floats do. The two zeros share one, and all NaNs the highest.
template <class V>
EVOX_INLINE Signed<V> ordered_keys(V x) {
  const auto magnitude = bit_cast<Signed<V>>(wrapping_abs(x));
  const Signed<V> key = bit_cast<Signed<V>>(x) < 0 ? -magnitude : magnitude;
  return x == x ? key : splat<Signed<V>>(kHighest<Signed<Element<V>>>);
}

// How many numbers a slice has, and the two at its quantile's place and after it.
struct Bracket {
  int64_t count;
  double low;
  double high;
};

struct Quantile {
  double q;
  int64_t least_count = 1;  // the fewest numbers that give a result
  int64_t copies = 1;       // how often each element counts

  EVOX_INLINE QuantilePlace place(int64_t count) const {
    const QuantilePlace among_all = place_of_quantile(q, larger<int64_t>(count, 1) * copies);
    if (copies == 1) {
      return among_all;
    }
    const bool is_last_copy = among_all.lower % copies == copies - 1;
    return {among_all.lower / copies, is_last_copy ? among_all.fraction : 0};
  }

  EVOX_INLINE double of_slice(const Bracket& bracket) const {
    return bracket.count < least_count
               ? kNan<double>
               : quantile_between(bracket.low, bracket.high, place(bracket.count).fraction);
  }
};

// Where the elements that a quantile lies between go, as offsets into a dense input, or -1 for
// none. The output then gets the upper one's share. Equal elements stand in the input's order.
struct Picks {
  int64_t* lower = nullptr;  // null if the values are wanted
  int64_t* upper = nullptr;

  EVOX_INLINE bool are_wanted() const {
    return lower != nullptr;
  }
  EVOX_INLINE void put(int64_t output, int64_t low, int64_t high, double fraction) const {
    lower[output] = low;
    upper[output] = fraction > 0 ? high : -1;
  }
};

}  // namespace evox_ops
