#include "cpu/pareto/loops.h"

#include "core/pareto/terms.h"
#include "cpu/base/intrinsics.h"

namespace evox_ops::cpu {
namespace {

// After this many objectives, hardly any member is still in the running.
constexpr int64_t kMaxRowsPerCheck = 16;

// A bit for each member of the tile that has no level above the point's.
EVOX_INLINE uint64_t find_candidates(const TileRow* tile, const uint32_t* levels, int64_t rows) {
  using V = Vector<uint8_t>;
  constexpr int64_t kParts = kTileSize / kVectorBytes;
  V differences[kParts] = {};
  for (int64_t row = 0; row < rows; ++row) {
    const V level = bit_cast<V>(splat<Vector<uint32_t>>(levels[row]));
    for (int64_t part = 0; part < kParts; ++part) {
      differences[part] |= level - load<V>(tile[row].levels + part * kVectorBytes);
    }
  }
  uint64_t is_worse = 0;
  for (int64_t part = 0; part < kParts; ++part) {
    is_worse |= top_bits(differences[part]) << (part * kVectorBytes);
  }
  return ~is_worse;
}

// The latest members come first: they are the worst in the first objective, and so the best in the
// others.
bool scan(const DominanceQuery& query,
          const TileRow* tiles,
          const int32_t* members,
          int64_t begin,
          int64_t end) {
  const int64_t rows = query.points.objectives - 1;
  for (int64_t tile = end; tile-- > begin;) {
    uint64_t candidates = UINT64_MAX;
    for (int64_t row = 0; row < rows && candidates != 0; row += kMaxRowsPerCheck) {
      candidates &= find_candidates(tiles + tile * rows + row, query.levels + row,
                                    smaller(kMaxRowsPerCheck, rows - row));
    }
    for (; candidates != 0; candidates &= candidates - 1) {
      if (query.is_dominated_by(members[tile * kTileSize + __builtin_ctzll(candidates)])) {
        return true;
      }
    }
  }
  return false;
}

struct Corner {
  int32_t places[kTreeAxes];
};

EVOX_INLINE Corner corner_of(const RankTree& tree, int64_t point) {
  return {{tree.places[0][point], tree.places[1][point], tree.places[2][point]}};
}

// A bit for each child that may hold a dominator of this rank or higher.
EVOX_INLINE uint32_t find_threats(const TreeNode& node, Corner corner, int32_t rank) {
  using V = Vector<int32_t>;
  uint32_t threats = 0;
  for (int child = 0; child < kFanOut; child += kLanes<int32_t>) {
    V signs = rank - load<V>(node.ranks_past + child);
    for (int axis = 0; axis < kTreeAxes; ++axis) {
      signs &= load<V>(node.lowest_places[axis] + child) - corner.places[axis];
    }
    threats |= sign_bits(signs) << child;
  }
  return threats;
}

// One past the highest rank among the point's dominators below a node, if that exceeds `rank`.
// Later children go first: they are nearer the point, so their ranks rule out most of the others.
int32_t raise_rank(
    const RankTree& tree, const Corner& corner, int level, int64_t index, int32_t rank) {
  const TreeNode& node = tree.levels[level][index];
  for (uint32_t threats = find_threats(node, corner, rank); threats != 0;) {
    const int child = 31 - __builtin_clz(threats);
    const int64_t below = index * kFanOut + child;
    threats ^= 1U << child;
    // Most leaves hold no dominator, which is not worth a call to find out.
    if (level == 1 && find_threats(tree.levels[0][below], corner, rank) == 0) {
      continue;
    }
    rank = level == 0 ? node.ranks_past[child] : raise_rank(tree, corner, level - 1, below, rank);
    threats &= find_threats(node, corner, rank);
  }
  return rank;
}

EVOX_INLINE void rank_point(const RankTree& tree, int64_t point, int64_t end) {
  // A search nearly always opens the point's own leaf.
  const TreeNode* leaf = tree.levels[0] + tree.slots[smaller(point + 4, end - 1)] / kFanOut;
  for (size_t line = 0; line < sizeof(TreeNode); line += kCacheLineBytes) {
    prefetch(leaf, line);
  }
  tree.ranks[point] = raise_rank(tree, corner_of(tree, point), tree.height - 1, 0, 0);
}

EVOX_INLINE void add_point(const RankTree& tree, int64_t point) {
  const Corner corner = corner_of(tree, point);
  const int32_t past = tree.ranks[point] + 1;
  uint32_t slot = tree.slots[point];
  for (int level = 0; level < tree.height; ++level, slot /= kFanOut) {
    TreeNode& node = tree.levels[level][slot / kFanOut];
    const uint32_t child = slot % kFanOut;
    bool grows = past > node.ranks_past[child];
    for (int axis = 0; axis < kTreeAxes; ++axis) {
      grows |= corner.places[axis] < node.lowest_places[axis][child];
    }
    if (!grows) {
      return;
    }
    node.ranks_past[child] = larger(node.ranks_past[child], past);
    for (int axis = 0; axis < kTreeAxes; ++axis) {
      int32_t& lowest = node.lowest_places[axis][child];
      lowest = smaller(lowest, corner.places[axis]);
    }
  }
}

void rank_points(const RankTree& tree, int64_t begin, int64_t end) {
  for (int64_t point = begin; point < end; ++point) {
    rank_point(tree, point, end);
  }
}

void settle_points(const RankTree& tree, int64_t begin, int64_t end) {
  int32_t* ranks = tree.ranks;
  const auto [y, z, w] = tree.places;
  for (int64_t point = begin; point < end; ++point) {
    int32_t rank = ranks[point];
    for (int64_t other = begin; other < point; ++other) {
      const int32_t signs = (y[other] - y[point]) & (z[other] - z[point]) & (w[other] - w[point]);
      rank = larger(rank, (ranks[other] + 1) & (signs >> 31));
    }
    ranks[point] = rank;
  }
}

void add_points(const RankTree& tree, int64_t begin, int64_t end) {
  for (int64_t point = begin; point < end; ++point) {
    add_point(tree, point);
  }
}

void rank_and_add_points(const RankTree& tree, int64_t begin, int64_t end) {
  for (int64_t point = begin; point < end; ++point) {
    rank_point(tree, point, end);
    add_point(tree, point);
  }
}

template <class T>
void read_violations(
    uint64_t* __restrict keys, const void* violations, int64_t step, int64_t count, bool nan_last) {
  for (int64_t i = 0; i < count; ++i) {
    keys[i] = violation_key(static_cast<const T*>(violations)[i * step], nan_last);
  }
}

}  // namespace

template <Isa>
ViolationLoop violation_loop(DType dtype) {
  return visit_stored(dtype, []<class T>() -> ViolationLoop { return read_violations<T>; });
}

template <Isa>
DominanceScan dominance_scan() {
  return scan;
}

template <Isa>
TreeLoops tree_loops() {
  return {rank_points, settle_points, add_points, rank_and_add_points};
}

template TreeLoops tree_loops<kIsa>();
template ViolationLoop violation_loop<kIsa>(DType);
template DominanceScan dominance_scan<kIsa>();

}  // namespace evox_ops::cpu
