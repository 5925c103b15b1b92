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

// Each violation's key, from elements that lie `step` apart.
using ViolationLoop =
    void (*)(uint64_t* keys, const void* violations, int64_t step, int64_t count, bool nan_last);

template <Isa>
ViolationLoop violation_loop(DType dtype);

template <Isa>
DominanceScan dominance_scan();

}  // namespace evox_ops::cpu
