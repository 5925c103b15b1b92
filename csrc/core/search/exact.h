// Kernels pick neighbours by squared distance. This says when that may have gone wrong, and is the
// slow search that cannot.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/search/distance.h"
#include "core/search/neighbours.h"

namespace evox_ops {

using Measured = Neighbour<double, int64_t>;

// The index of a place that no candidate has taken. It comes after any that is infinitely far.
inline constexpr int64_t kNobody = INT64_MAX;

// Beyond this angle, the chord between two unit vectors grows too slowly to order them.
inline constexpr double kWidestAngleByChord = 2.9;

// Whether a finite `square` ranked a candidate at distance `apart` to the precision of X.
template <class X, class T>
EVOX_INLINE bool is_trusted(Metric metric, T square, double apart) {
  const bool has_underflowed = square < kLeastExactSquare<T> && apart != 0;
  const bool is_too_wide =
      metric == Metric::kAngle && std::is_same_v<T, X> && apart > kWidestAngleByChord;
  return !has_underflowed && !is_too_wide;
}

struct ExactSearch {
  Metric metric;
  int64_t columns;
  int64_t candidates;
  int64_t k;
  int64_t own_row;  // or -1
};

// Fills a heap of k Measured. `candidates[row]` is a Row, and the query has no NaN.
template <class X, class Candidates, class Heap>
EVOX_INLINE void measure_every_candidate(const ExactSearch& search,
                                         Row<X> query,
                                         const Candidates& candidates,
                                         const Heap& heap) {
  for (int64_t place = 0; place < search.k; ++place) {
    heap[place] = {kHighest<double>, kNobody};
  }
  for (int64_t row = 0; search.k > 0 && row < search.candidates; ++row) {
    const auto candidate = candidates[row];
    const Measured farthest = heap[0];
    // No distance is less than the gap in one column, which is much cheaper to find.
    bool is_out = row == search.own_row;
    for (int64_t column = 0; !is_out && column < search.columns; ++column) {
      const double coordinate = candidate[column];
      is_out = coordinate != coordinate ||
               farthest < Measured{gap(search.metric, query[column], coordinate), row};
    }
    if (!is_out) {
      const Measured found{distance(search.metric, search.columns, query, candidate), row};
      if (found < farthest) {
        replace_farthest(heap, search.k, found);
      }
    }
  }
}

}  // namespace evox_ops
