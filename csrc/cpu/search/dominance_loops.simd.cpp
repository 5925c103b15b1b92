// A box that lies wholly below the query adds its total at once. Only those that the query cuts are
// opened.

#include "cpu/base/across_lanes.h"
#include "cpu/search/loops.h"

namespace evox_ops::cpu {
namespace {

// After this many columns, hardly any entry is still in the running.
constexpr int64_t kColumnsPerCheck = 8;

// A bit for each entry of a tile whose corner is nowhere above the query.
template <class T>
EVOX_INLINE uint32_t find_below(const T* corners, const T* query, int64_t columns) {
  using V = Vector<T>;
  constexpr int kParts = kTileEntries / kLanes<T>;
  uint32_t bits = UINT32_MAX;
  for (int64_t column = 0; column < columns && bits != 0;) {
    Signed<V> is_below[kParts];
    for (Signed<V>& part : is_below) {
      part = ~Signed<V>{};
    }
    const int64_t end = smaller(columns, column + kColumnsPerCheck);
    do {
      for (int part = 0; part < kParts; ++part) {
        const V corner = load<V>(corners + column * kTileEntries + part * kLanes<T>);
        is_below[part] = corner <= query[column] ? is_below[part] : Signed<V>{};
      }
    } while (++column < end);
    uint32_t passed = 0;
    for (int part = 0; part < kParts; ++part) {
      passed |= sign_bits(is_below[part]) << (part * kLanes<T>);
    }
    bits &= passed;
  }
  return bits;
}

template <class W>
EVOX_INLINE Vector<W> add_chosen(Vector<W> sum, const W* weights, uint32_t chosen) {
  using V = Vector<W>;
  using Bits = Signed<V>;
  for (int first = 0; first < kTileEntries; first += kLanes<W>) {
    const Bits own_bit = splat<Bits>(int64_t{1} << first) << iota<Bits>();
    sum = wrapping_add(sum, (own_bit & chosen) != 0 ? load<V>(weights + first) : V{});
  }
  return sum;
}

template <class T, class W>
struct Walk {
  const TreeView& tree;
  const TreeWeights& weights;
  const T* query;

  EVOX_INLINE uint32_t below(const void* corners, int64_t tile) const {
    return find_below(static_cast<const T*>(corners) + tile * tree.columns * kTileEntries, query,
                      tree.columns);
  }

  EVOX_INLINE Vector<W> add(Vector<W> sum, int level, int64_t tile, uint32_t chosen) const {
    return add_chosen(sum, static_cast<const W*>(weights.levels[level]) + tile * kTileEntries,
                      chosen);
  }

  // Each tile has a sum of its own, so the rounding error grows with the height of the tree.
  Vector<W> sum_of(int level, int64_t tile) const {
    const uint32_t whole = below(tree.levels[level].high, tile);
    Vector<W> sum = add(Vector<W>{}, level, tile, whole);
    if (level == 0) {
      return sum;
    }
    for (uint32_t cut = below(tree.levels[level].low, tile) & ~whole; cut != 0; cut &= cut - 1) {
      const int64_t child = tile * kTileEntries + __builtin_ctz(cut);
      sum = level > 1 ? wrapping_add(sum, sum_of(level - 1, child))
                      : add(sum, 0, child, below(tree.levels[0].low, child));
    }
    return sum;
  }
};

template <class T, class W>
void sum_below(const TreeView& tree, const TreeWeights& weights, const void* query, void* total) {
  const Walk<T, W> walk{tree, weights, static_cast<const T*>(query)};
  store(total,
        fold_lanes(walk.sum_of(tree.top, 0), [](auto a, auto b) { return wrapping_add(a, b); }));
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
