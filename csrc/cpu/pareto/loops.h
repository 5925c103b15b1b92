// The inner loops of non_dominate_rank. Above all: does any member of a front dominate a point?
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "cpu/base/isa.h"
#include "cpu/pareto/fronts.h"

namespace evox_ops::cpu {

// A level stands in for a cost: a lower cost never has a higher level. Levels have seven bits, so
// that the eighth is the sign of their difference, and all are below this one.
inline constexpr uint8_t kNoMember = 127;

// A tile holds the levels of this many members, in a row for each objective but the first.
inline constexpr int64_t kTileSize = 64;

struct alignas(kTileSize) TileRow {
  uint8_t levels[kTileSize];

  static EVOX_INLINE TileRow vacant() {
    TileRow row{};
    memset(row.levels, kNoMember, kTileSize);
    return row;
  }
};

struct DominanceQuery {
  SortedPoints points;
  int64_t point;
  // The point's levels, each in all four bytes: a word is cheaper to broadcast than a byte.
  const uint32_t* levels;

  EVOX_INLINE bool is_dominated_by(int64_t earlier_point) const {
    for (int64_t objective = 1; objective < points.objectives; ++objective) {
      if (points[earlier_point][objective] > points[point][objective]) {
        return false;
      }
    }
    return true;
  }
};

// Looks at the members in tiles [begin, end).
using DominanceScan = bool (*)(const DominanceQuery& query,
                               const TileRow* tiles,
                               const int32_t* members,
                               int64_t begin,
                               int64_t end);

// A node of the tree over four objectives has this many children: nodes, or in a leaf, points.
inline constexpr int kFanOutBits = 4;
inline constexpr int kFanOut = 1 << kFanOutBits;
inline constexpr int kTreeAxes = 3;

// Sums up the points that have been added below each child.
struct alignas(64) TreeNode {
  int32_t lowest_places[kTreeAxes][kFanOut];
  int32_t ranks_past[kFanOut];  // one past the highest rank, or 0 if there is no point
};

struct RankTree {
  TreeNode* levels[32 / kFanOutBits];  // from the leaves up
  int height;
  // By point.
  const int32_t* places[kTreeAxes];
  const int32_t* slots;  // among the children of all the leaves
  int32_t* ranks;
};

// Each takes the points in [begin, end).
struct TreeLoops {
  using Loop = void (*)(const RankTree& tree, int64_t begin, int64_t end);

  Loop rank;          // as if the tree's points were the only others
  Loop settle;        // raises those ranks where the points dominate each other
  Loop add;           // to the tree
  Loop rank_and_add;  // a point at a time
};

// Each violation's key, from elements that lie `step` apart.
using ViolationLoop =
    void (*)(uint64_t* keys, const void* violations, int64_t step, int64_t count, bool nan_last);

template <Isa = Isa::kAvx2>
ViolationLoop violation_loop(DType dtype);

template <Isa = Isa::kAvx2>
DominanceScan dominance_scan();

template <Isa = Isa::kAvx2>
TreeLoops tree_loops();

}  // namespace evox_ops::cpu
