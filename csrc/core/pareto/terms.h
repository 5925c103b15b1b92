// What the Pareto kernels of all devices share.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/base/lanes.h"
#include "core/base/order.h"

namespace evox_ops {

// The violation key of a row that `nan_last` puts last.
inline constexpr uint64_t kFailed = UINT64_MAX;

// A key that sorts as a constraint violation does. All feasible points have 0.
template <class T>
EVOX_INLINE uint64_t violation_key(T violation, bool nan_last) {
  const SortKey<T> zero = sort_key(T{});
  const uint64_t key = larger(sort_key(violation), zero) - zero;
  if constexpr (kIsFloat<T>) {
    const uint64_t infinite = sort_key(convert<T>(kHighest<float>)) - zero;
    return key <= infinite ? key : (nan_last ? kFailed : infinite);
  } else {
    return key;
  }
}

// The first place in [0, count) at which `holds` fails, given that it fails from there on.
template <class Predicate>
EVOX_INLINE int64_t first_failure(int64_t count, const Predicate& holds) {
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (holds(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// `(high - low) * scale`, for costs in sorted order. Integers are subtracted before they are
// rounded.
template <class T>
EVOX_INLINE double gap(T low, T high, [[maybe_unused]] double scale) {
  if constexpr (kIsFloat<T>) {
    return convert<double>(high) * scale - convert<double>(low) * scale;
  } else {
    return static_cast<double>(sort_key(high) - sort_key(low));
  }
}

// The range of an objective's finite costs, times a scale that keeps it finite. NaN if there are
// none.
struct FiniteRange {
  double width;
  double scale;
};

// In both of these, `cost_at` gives `count` costs in sorted order.
template <class CostAt>
EVOX_INLINE FiniteRange finite_range(int64_t count, const CostAt& cost_at) {
  const auto number_at = [&](int64_t place) { return convert<double>(cost_at(place)); };
  const int64_t begin =
      first_failure(count, [&](int64_t place) { return number_at(place) == kLowest<double>; });
  const int64_t end =
      first_failure(count, [&](int64_t place) { return number_at(place) < kHighest<double>; });
  if (begin == end) {
    return {kNan<double>, 1};
  }
  const double scale = gap(cost_at(begin), cost_at(end - 1), 1) == kHighest<double> ? 0.5 : 1;
  // The zeros tie, so the last may be -0.
  return {wrapping_abs(gap(cost_at(begin), cost_at(end - 1), scale)), scale};
}

// What one objective adds to the crowding distance of the point at `place`.
template <class CostAt>
EVOX_INLINE double crowding_term(int64_t place,
                                 int64_t count,
                                 FiniteRange range,
                                 const CostAt& cost_at) {
  if (place == 0 || place == count - 1) {
    return kHighest<double>;
  }
  const double term = gap(cost_at(place - 1), cost_at(place + 1), range.scale) / range.width;
  if (!is_nan(term)) {
    return term;
  }
  // An infinite neighbour counts even if the other one is NaN.
  const bool follows_infinity = convert<double>(cost_at(place - 1)) == kLowest<double> &&
                                wrapping_abs(convert<double>(cost_at(place))) < kHighest<double>;
  return follows_infinity ? kHighest<double> : 0;
}

}  // namespace evox_ops
