// Non-dominated sorting of distinct points in lexicographic order. Only earlier points can then
// dominate a point, and the first objective needs no comparing. If a front dominates a point then
// so does each front before it, so a binary search finds the point's own (Zhang et al., 2015).
#pragma once

#include <cstdint>
#include <vector>

#include "core/lanes.h"

namespace evox_ops::cpu {

struct SortedPoints {
  const int64_t* keys;  // a row per point, of integers that compare as the costs do
  int64_t count;
  int64_t objectives;

  EVOX_INLINE const int64_t* operator[](int64_t point) const {
    return keys + point * objectives;
  }
};

// Takes O(n log n) time for up to two objectives, and O(n log^2 n) for three.
void rank_by_sweep(SortedPoints points, int32_t* ranks);

// For two or more objectives. Takes quadratic time at worst, and linear memory.
void rank_by_scan(SortedPoints points, int32_t* ranks);

// std::partition_point as an index, with no branch that could be mispredicted.
template <class Item, class Predicate>
int64_t count_leading(const std::vector<Item>& items, Predicate holds, int64_t first = 0) {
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
