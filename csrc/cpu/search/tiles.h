// How the inner loops see a set of candidates: as a tree whose every node is a tile of 16 entries,
// one to a vector lane.
#pragma once

#include <cstdint>

#include "core/base/lanes.h"

namespace evox_ops::cpu {

inline constexpr int64_t kTileEntries = 16;
// Enough for 2^32 points.
inline constexpr int kMaxTreeLevels = 8;

// Row numbers are as wide as coordinates, so that their lanes line up.
template <class T>
using RowNumber = SignedOfSize<sizeof(T)>;

// The entries of level 0 are points. Entry e of a higher level is the box around tile e of the
// level below. A last tile is filled up with entries that lie at the highest value and hold
// nothing.
struct TreeLevel {
  int64_t tiles;
  const void* low;        // T [tiles][columns][kTileEntries]
  const void* high;       // the same; `low` itself for points
  const void* first_row;  // RowNumber<T> [tiles][kTileEntries]; ascending in a tile of points
};

struct TreeView {
  int64_t columns;
  int top;  // the highest level, which has one tile; 0 if the points have no boxes
  TreeLevel levels[kMaxTreeLevels];
};

}  // namespace evox_ops::cpu
