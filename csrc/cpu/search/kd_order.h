// Orders points as a k-d tree does (Friedman, Bentley and Finkel 1977), in O(n log n).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/search/rows.h"

namespace evox_ops::cpu {

// How the column of each split is chosen.
enum class Split : uint8_t {
  kWidest,
  kInTurn,  // for searches that do not depend on the columns' scales
};

// The tile of each of `members`, which are rows of `points`. All tiles but the last are full, and
// so is every aligned run of 16, 256, ... tiles a cell of the k-d tree.
template <class T>
std::vector<int32_t> assign_tiles(Rows<T> points,
                                  int64_t columns,
                                  std::span<const int32_t> members,
                                  Split split);

// How many times a search's cost without that order exceeds the cost of making it.
double scan_to_order_ratio(int64_t queries, int64_t members, int64_t columns);

}  // namespace evox_ops::cpu
