// The totals from which a long window is put together in a logarithmic number of merges. A leaf
// holds kLeaf elements of a line, and any other node two nodes of the level below.
#pragma once

#include <cstdint>

#include "core/window/axis.h"

namespace evox_ops {

// Nodes are numbered level by level, from the leaves up.
struct TreeLevel {
  int64_t first;
  int64_t count;

  EVOX_INLINE TreeLevel above() const {
    return {first + count, count / 2};
  }
};

template <int64_t kLeaf>
class TotalsTree {
 public:
  explicit TotalsTree(const WindowAxis& axis)
      : leaves_{0, axis.size / kLeaf}, most_leaves_(smaller(axis.window, axis.size) / kLeaf) {}

  TreeLevel leaves() const {
    return leaves_;
  }
  int64_t most_nodes() const {
    return 2 * leaves_.count;
  }

  // Calls `build(level, below)` for each level above the leaves whose nodes fit in a window.
  template <class Build>
  void for_each_level(const Build& build) const {
    TreeLevel below = leaves_;
    for (int64_t width = 2; width <= most_leaves_; width *= 2, below = below.above()) {
      build(below.above(), below);
    }
  }

  // Covers [begin, end) by calls of `node(number)`, and then two of `elements(begin, end)`.
  template <class Node, class Elements>
  EVOX_INLINE void cover(int64_t begin,
                         int64_t end,
                         const Node& node,
                         const Elements& elements) const {
    int64_t low = ceil_div(begin, kLeaf);
    int64_t high = end / kLeaf;
    const int64_t first_covered = smaller(low * kLeaf, end);
    const int64_t end_covered = larger(high * kLeaf, first_covered);
    for (TreeLevel level = leaves_; low < high; level = level.above(), low /= 2, high /= 2) {
      if (low % 2 != 0) {
        node(level.first + low++);
      }
      if (high % 2 != 0) {
        node(level.first + --high);
      }
    }
    elements(begin, first_covered);
    elements(end_covered, end);
  }

 private:
  TreeLevel leaves_;
  int64_t most_leaves_;
};

}  // namespace evox_ops
