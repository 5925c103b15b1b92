// A box that lies wholly below the query adds its total at once. Only those that the query cuts are
// opened.

#include "cpu/base/intrinsics.h"
#include "cpu/search/loops.h"

namespace evox_ops::cpu {
namespace {

// After this many columns, hardly any entry is still in the running.
constexpr int64_t kColumnsPerCheck = 8;

// For each of kCount tiles of corners, a bit for each entry that is nowhere above the query.
template <int kCount, class T>
EVOX_INLINE void find_below(const T* const (&corners)[kCount],
                            const T* query,
                            int64_t columns,
                            uint32_t (&bits)[kCount]) {
  using V = Vector<T>;
  constexpr int kParts = kTileEntries / kLanes<T>;
  Signed<V> is_below[kCount * kParts];
#pragma GCC unroll 8
  for (Signed<V>& lanes : is_below) {
    lanes = ~Signed<V>{};
  }
  int64_t column = 0;
  Signed<V> is_any_below{};
  do {
    const int64_t end = smaller(columns, column + kColumnsPerCheck);
    do {
      const V limit = splat<V>(query[column]);
#pragma GCC unroll 8
      for (int i = 0; i < kCount * kParts; ++i) {
        const V corner =
            load<V>(corners[i / kParts] + column * kTileEntries + i % kParts * kLanes<T>);
        is_below[i] = limit >= corner ? is_below[i] : Signed<V>{};
      }
    } while (++column < end);
    is_any_below = Signed<V>{};
#pragma GCC unroll 8
    for (const Signed<V>& lanes : is_below) {
      is_any_below |= lanes;
    }
  } while (column < columns && sign_bits(is_any_below) != 0);
#pragma GCC unroll 8
  for (int i = 0; i < kCount * kParts; ++i) {
    bits[i / kParts] |= sign_bits(is_below[i]) << (i % kParts * kLanes<T>);
  }
}

template <class W>
EVOX_INLINE Vector<W> add_chosen(Vector<W> sum, const W* weights, uint32_t chosen) {
  using V = Vector<W>;
  using Bits = Signed<V>;
  const auto chosen_from = [=](int first) {
    const Bits own_bit = splat<Bits>(int64_t{1} << first) << iota<Bits>();
    return (own_bit & chosen) == own_bit ? load<V>(weights + first) : V{};
  };
  // The tile's own sum does not wait for that of the tiles before it.
  V own = chosen_from(0);
  for (int first = kLanes<W>; first < kTileEntries; first += kLanes<W>) {
    own = wrapping_add(own, chosen_from(first));
  }
  return wrapping_add(sum, own);
}

template <class Body>
EVOX_INLINE void for_each_bit(uint64_t bits, const Body& body) {
  for (; bits != 0; bits &= bits - 1) {
    body(__builtin_ctzll(bits));
  }
}

template <class T, class W>
struct Walk {
  // So many tiles of points share one loop over the columns.
  static constexpr int kTilesPerStep = larger<int>(4 * kLanes<T> / kTileEntries, 1);

  const TreeView& tree;
  const TreeWeights& weights;
  const T* queries;

  EVOX_INLINE const T* tile_in(const void* corners, int64_t tile) const {
    return static_cast<const T*>(corners) + tile * tree.columns * kTileEntries;
  }

  EVOX_INLINE const W* weights_in(int level, int64_t tile) const {
    return static_cast<const W*>(weights.levels[level]) + tile * kTileEntries;
  }

  // `chosen` has a bit for each tile of points, from `first_tile` on, that is to be opened. A
  // query that the filling of a tile lies below has every box wholly below it, and opens none.
  EVOX_INLINE Vector<W> add_points(Vector<W> sum,
                                   const T* query,
                                   int64_t first_tile,
                                   uint32_t chosen) const {
    int64_t count = 0;
    while (chosen != 0) {
      int64_t tiles[kTilesPerStep];
      const T* points[kTilesPerStep];
      uint32_t is_real[kTilesPerStep];
      // A step that runs out of tiles repeats its first, and ignores the result.
      const int filler = __builtin_ctz(chosen);
#pragma GCC unroll 4
      for (int i = 0; i < kTilesPerStep; ++i) {
        is_real[i] = chosen != 0 ? UINT32_MAX : 0;
        tiles[i] = first_tile + __builtin_ctz(chosen | (~is_real[i] << filler));
        points[i] = tile_in(tree.levels[0].low, tiles[i]);
        chosen &= chosen - 1;
      }
      uint32_t below[kTilesPerStep] = {};
      find_below(points, query, tree.columns, below);
#pragma GCC unroll 4
      for (int i = 0; i < kTilesPerStep; ++i) {
        if (std::is_integral_v<W> && weights.levels[0] == nullptr) {
          count += __builtin_popcount(below[i] & is_real[i]);
        } else {
          sum = add_chosen(sum, weights_in(0, tiles[i]), below[i] & is_real[i]);
        }
      }
    }
    return wrapping_add(sum, Vector<W>{static_cast<W>(count)});
  }

  // Adds a tile of boxes to the totals of the queries that have a bit in `visitors`. They take each
  // box in turn, so that its points stay in the first cache. Each tile has sums of its own, so the
  // rounding error grows with the tree's height.
  [[gnu::noinline]] void add_boxes(Vector<W>* totals,
                                   uint64_t visitors,
                                   int level,
                                   int64_t tile) const {
    const TreeLevel& boxes = tree.levels[level];
    Vector<W> sums[kQueriesPerWalk];
    uint64_t cutters[kTileEntries] = {};
    for_each_bit(visitors, [&](int visitor) {
      const T* query = queries + visitor * tree.columns;
      uint32_t below[2] = {};
      find_below({tile_in(boxes.low, tile), tile_in(boxes.high, tile)}, query, tree.columns, below);
      const auto [touched, whole] = below;
      sums[visitor] = add_chosen(Vector<W>{}, weights_in(level, tile), whole);
      if (level == 1) {
        sums[visitor] = add_points(sums[visitor], query, tile * kTileEntries, touched & ~whole);
      } else {
        for_each_bit(touched & ~whole, [&](int box) { cutters[box] |= uint64_t{1} << visitor; });
      }
    });
    for (int box = 0; level > 1 && box < kTileEntries; ++box) {
      if (cutters[box] != 0) {
        add_boxes(sums, cutters[box], level - 1, tile * kTileEntries + box);
      }
    }
    for_each_bit(visitors, [&](int visitor) {
      totals[visitor] = wrapping_add(totals[visitor], sums[visitor]);
    });
  }
};

template <class T, class W>
void sum_below(const TreeView& tree,
               const TreeWeights& weights,
               const void* queries,
               int count,
               void* totals) {
  Vector<W> lanes[kQueriesPerWalk] = {};
  const Walk<T, W> walk{tree, weights, static_cast<const T*>(queries)};
  walk.add_boxes(lanes, UINT64_MAX >> (64 - count), tree.top, 0);
  for (int query = 0; query < count; ++query) {
    store(static_cast<W*>(totals) + query,
          fold_lanes(lanes[query], [](auto a, auto b) { return wrapping_add(a, b); }));
  }
}

}  // namespace

template <Isa>
DominanceLoop dominance_loop(DType points, DType weights) {
  return visit_search_dtype(points, [&]<class T>() -> DominanceLoop {
    return is_floating(weights) ? sum_below<T, double> : sum_below<T, int64_t>;
  });
}

template DominanceLoop dominance_loop<kIsa>(DType, DType);

}  // namespace evox_ops::cpu
