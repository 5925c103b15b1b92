// Non-dominated sorting of distinct points in lexicographic order. Only earlier points can then
// dominate a point, and the first objective needs no comparing. If a front dominates a point then
// so does each front before it, so a binary search finds the point's own (Zhang et al., 2015).
#pragma once

#include <cstdint>
#include <iterator>

#include "core/base/lanes.h"

namespace evox_ops::cpu {

struct SortedPoints {
  int64_t* keys;  // a row per point, of integers that compare as the costs do
  int64_t count;
  int64_t objectives;

  EVOX_INLINE const int64_t* operator[](int64_t point) const {
    return keys + point * objectives;
  }
};

// For so few points, comparing all pairs costs less than setting up the others' fronts.
constexpr int64_t max_pairwise_points(int64_t objectives) {
  return objectives <= 2 ? 1 : 32;
}

// With four objectives. A scan costs more as fronts grow, and a search of the tree as they
// multiply. The points that are left must also repay building it.
constexpr bool is_tree_faster(int64_t largest_front, int64_t fronts, int64_t points_left) {
  const int64_t limit = smaller<int64_t>(larger<int64_t>(256 * fronts, 1024), 16384);
  return largest_front >= limit && points_left >= 2 * limit;
}

// These five number the fronts from `first` on, and return the number after the last. They may
// overwrite the keys.

inline int32_t rank_by_pairs(SortedPoints points, int32_t first, int32_t* ranks) {
  int32_t past = first;
  for (int64_t point = 0; point < points.count; ++point) {
    int32_t rank = first;
    for (int64_t earlier = 0; earlier < point; ++earlier) {
      int32_t dominates = 1;
      for (int64_t objective = 1; objective < points.objectives; ++objective) {
        dominates &= static_cast<int32_t>(points[earlier][objective] <= points[point][objective]);
      }
      rank = larger(rank, dominates * (ranks[earlier] + 1));
    }
    ranks[point] = rank;
    past = larger(past, rank + 1);
  }
  return past;
}

// Takes O(n log n) time for up to two objectives, and O(n log^2 n) for three.
int32_t rank_by_sweep(SortedPoints points, int32_t first, int32_t* ranks);

// For three objectives, in O(n log n) time. All fronts after the first count as one.
int32_t find_first_front(SortedPoints points, int32_t first, int32_t* ranks);

// For four objectives. Scans while the fronts are small, and then searches a tree, which takes less
// than quadratic time however large they grow. Memory is linear.
int32_t rank_by_tree(SortedPoints points, int32_t first, int32_t* ranks);

// For two or more objectives. Takes quadratic time at worst, and linear memory.
int32_t rank_by_scan(SortedPoints points, int32_t first, int32_t* ranks);

// Scans from rank 0 on, until the tree is faster. Returns how many points it has ranked.
int64_t scan_small_fronts(SortedPoints points, const int32_t* places, int32_t* ranks);

// std::partition_point as an index, with no branch that could be mispredicted.
template <class Items, class Predicate>
int64_t count_leading(const Items& items, Predicate holds, int64_t first = 0) {
  int64_t length = std::ssize(items) - first;
  if (length == 0) {
    return first;
  }
  for (; length > 1; length -= length / 2) {
    first += holds(items[first + length / 2]) ? length / 2 : 0;
  }
  return first + static_cast<int64_t>(holds(items[first]));
}

}  // namespace evox_ops::cpu
