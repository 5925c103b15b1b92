// A tree walk and a scan, which compute a pair's squared distance with the same operations. A box's
// is computed with those too, and rounding is monotonic, so it is never above that of a point in
// it.

#include "cpu/base/intrinsics.h"
#include "cpu/search/loops.h"

namespace evox_ops::cpu {
namespace {

// A key for each entry of a tile.
template <class T>
struct TileKeys {
  using Key = SignedOfSize<sizeof(T)>;
  using K = Vector<Key>;
  static constexpr int kParts = kTileEntries / kLanes<T>;

  K parts[kParts];

  static EVOX_INLINE Key infinity() {
    return bit_cast<Key>(kHighest<T>);
  }

  static EVOX_INLINE K entry_numbers(int part) {
    return iota<K>() + part * kLanes<T>;
  }

  // A bit for each key under `limit`. Keys are never negative, so the difference cannot overflow.
  EVOX_INLINE uint32_t under(Key limit) const {
    uint32_t bits = 0;
    for (int part = 0; part < kParts; ++part) {
      bits |= sign_bits(parts[part] - limit) << (part * kLanes<T>);
    }
    return bits;
  }

  // Whether an entry, with its row from `rows`, comes before `farthest`.
  EVOX_INLINE bool has_one_before(const Key* rows, SquaredNeighbour<T> farthest) const {
    K signs{};
    for (int part = 0; part < kParts; ++part) {
      const K is_earlier = load<K>(rows + part * kLanes<T>) < farthest.index;
      signs |= parts[part] - farthest.key + is_earlier;
    }
    return sign_bits(signs) != 0;
  }

  // The lowest of `tag(keys, entry numbers)`.
  template <class Tag>
  EVOX_INLINE Key lowest(const Tag& tag) const {
    K low = tag(parts[0], entry_numbers(0));
    for (int part = 1; part < kParts; ++part) {
      low = smaller(low, tag(parts[part], entry_numbers(part)));
    }
    return fold_lanes(low, [](auto a, auto b) { return smaller(a, b); });
  }

  EVOX_INLINE void remove_entry(Key entry) {
    for (int part = 0; part < kParts; ++part) {
      parts[part] = entry_numbers(part) == entry ? splat<K>(infinity()) : parts[part];
    }
  }

  EVOX_INLINE void remove_row(const Key* rows, Key row) {
    for (int part = 0; part < kParts; ++part) {
      const K part_rows = load<K>(rows + part * kLanes<T>);
      parts[part] = part_rows == row ? splat<K>(infinity()) : parts[part];
    }
  }
};

// kIsPlus: only the columns in which a candidate lies above the query count.
template <class T, bool kIsPlus>
class Search {
 public:
  Search(const TreeView& tree, const NearestQueries& queries)
      : tree_(tree), queries_(queries), columns_(tree.columns) {}

  // Walks the tree for as long as that has cost less than scanning would have.
  void run() {
    for (int64_t i = 0; i < queries_.count * queries_.k; ++i) {
      heap_of(0)[i] = {Keys::infinity(), -1};
    }
    int64_t query = 0;
    const int64_t scan_cycles =
        tree_.levels[0].tiles * (columns_ + 3) * kParts + queries_.k * kCyclesPerNeighbour;
    for (; query < queries_.count; ++query) {
      const bool is_tree_losing = tree_.top == 0 || cycles_ > query * scan_cycles;
      if (is_tree_losing && query % kQueriesPerScan == 0) {
        break;
      }
      walk(tree_.top, 0, query);
    }
    if (query < queries_.count) {
      scan(query);
    }
  }

 private:
  using V = Vector<T>;
  using Keys = TileKeys<T>;
  using Key = typename Keys::Key;
  using Found = SquaredNeighbour<T>;
  static constexpr int kParts = Keys::kParts;
  // With eight sums in flight, the latency of each is hidden.
  static constexpr int kQueriesPerScan = kQueriesPerGroup / kParts;
  // What a scan spends on neighbours that it later drops.
  static constexpr int64_t kCyclesPerNeighbour = 200;
  static constexpr int64_t kCyclesPerVisit = 30;

  EVOX_INLINE Found* heap_of(int64_t query) const {
    return static_cast<Found*>(queries_.neighbours) + query * queries_.k;
  }

  EVOX_INLINE const T* coordinates_of(int64_t query) const {
    return static_cast<const T*>(queries_.coordinates) + start_of_query(query, columns_);
  }

  EVOX_INLINE const T* tile_in(const void* corners, int64_t tile) const {
    return static_cast<const T*>(corners) + tile * columns_ * kTileEntries;
  }

  EVOX_INLINE const Key* rows_in(int level, int64_t tile) const {
    return static_cast<const Key*>(tree_.levels[level].first_row) + tile * kTileEntries;
  }

  // Sums the squares of `gap(i, column, place in the tile)`, for each of kCount queries i.
  template <int kCount, class Gap>
  EVOX_INLINE void measure(Keys* keys, const Gap& gap) const {
    V sums[kCount][kParts] = {};
    int64_t column = 0;
    do {
#pragma GCC unroll 8
      for (int i = 0; i < kCount; ++i) {
#pragma GCC unroll 8
        for (int part = 0; part < kParts; ++part) {
          const V apart = gap(i, column, column * kTileEntries + part * kLanes<T>);
          sums[i][part] += apart * apart;
        }
      }
    } while (++column < columns_);
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        keys[i].parts[part] = bit_cast<typename Keys::K>(sums[i][part]);
      }
    }
  }

  template <int kCount>
  EVOX_INLINE void measure_points(Keys* keys, const T* queries, int64_t tile) const {
    const T* points = tile_in(tree_.levels[0].low, tile);
    measure<kCount>(keys, [&](int i, int64_t column, int64_t place) {
      const V above = load<V>(points + place) - queries[column * kQueriesPerGroup + i];
      return kIsPlus ? larger(V{}, above) : above;
    });
  }

  EVOX_INLINE Keys measure_boxes(const T* query, int level, int64_t tile) const {
    const T* low = tile_in(tree_.levels[level].low, tile);
    const T* high = tile_in(tree_.levels[level].high, tile);
    Keys keys;
    measure<1>(&keys, [&](int, int64_t column, int64_t place) {
      const V at = splat<V>(query[column * kQueriesPerGroup]);
      const V closest = kIsPlus ? at : smaller(at, load<V>(high + place));
      return larger(closest, load<V>(low + place)) - at;
    });
    return keys;
  }

  // Whether a tile of points can hold a better neighbour. A tie counts only if it could be earlier.
  EVOX_INLINE bool may_improve(const Keys& keys, int64_t tile, Found farthest) const {
    return keys.under(farthest.key + static_cast<Key>(*rows_in(0, tile) < farthest.index)) != 0;
  }

  // Takes a tile's points nearest first, so that none is taken only to be dropped for the next.
  EVOX_INLINE void take_points(Keys keys, int64_t tile, int64_t query) const {
    const Key* rows = rows_in(0, tile);
    Found* heap = heap_of(query);
    keys.remove_row(rows, queries_.own_rows[query]);
    do {
      const Key key = keys.lowest([](auto part, auto) { return part; });
      const int entry = __builtin_ctz(keys.under(key + 1));
      const Found found{key, rows[entry]};
      if (!(found < heap[0])) {
        return;
      }
      replace_farthest(heap, queries_.k, found);
      keys.remove_entry(entry);
    } while (keys.has_one_before(rows, heap[0]));
  }

  [[gnu::noinline]] void walk(int level, int64_t tile, int64_t query) {
    const T* coordinates = coordinates_of(query);
    const Found* heap = heap_of(query);
    const Key* first_rows = rows_in(level, tile);
    Keys boxes = measure_boxes(coordinates, level, tile);
    Key box_keys[kTileEntries];
    store(box_keys, boxes);
    int64_t visits = 2;
    while (boxes.has_one_before(first_rows, heap[0])) {
      // The nearest box but for its key's last bits, which make room for its number.
      constexpr Key kEntryBits = kTileEntries - 1;
      const auto numbered = [](auto part, auto entries) { return (part & ~kEntryBits) | entries; };
      const Key entry = boxes.lowest(numbered) & kEntryBits;
      boxes.remove_entry(entry);
      ++visits;
      if (!(Found{box_keys[entry], first_rows[entry]} < heap[0])) {
        continue;
      }
      const int64_t child = tile * kTileEntries + entry;
      if (level > 1) {
        walk(level - 1, child, query);
        continue;
      }
      Keys points;
      measure_points<1>(&points, coordinates, child);
      if (may_improve(points, child, heap[0])) {
        take_points(points, child, query);
      }
    }
    cycles_ += visits * (2 * columns_ * kParts + kCyclesPerVisit);
  }

  // Out of line, so that the scan's sums stay in registers.
  [[gnu::noinline]] void take_scanned(const Keys& keys, int64_t tile, int64_t query) const {
    take_points(keys, tile, query);
  }

  void scan_tile(int64_t tile, int64_t first_query) const {
    Keys keys[kQueriesPerScan];
    measure_points<kQueriesPerScan>(keys, coordinates_of(first_query), tile);
#pragma GCC unroll 8
    for (int i = 0; i < kQueriesPerScan; ++i) {
      const int64_t query = first_query + i;
      if (query < queries_.count && may_improve(keys[i], tile, *heap_of(query))) [[unlikely]] {
        take_scanned(Keys(keys[i]), tile, query);
      }
    }
  }

  // Tiles come in golden-ratio order. In their own, sorted points would each be nearer than the
  // last.
  void scan(int64_t first_query) const {
    const int64_t tiles = tree_.levels[0].tiles;
    int64_t stride = tiles * 618 / 1000;
    while (!are_coprime(stride, tiles)) {
      ++stride;
    }
    for (int64_t done = 0, tile = 0; done < tiles; ++done) {
      for (int64_t query = first_query; query < queries_.count; query += kQueriesPerScan) {
        scan_tile(tile, query);
      }
      tile += tile + stride < tiles ? stride : stride - tiles;
    }
  }

  // std::gcd would share its symbol with other instruction sets.
  static bool are_coprime(int64_t a, int64_t b) {
    return b == 0 ? a == 1 : are_coprime(b, a % b);
  }

  const TreeView& tree_;
  NearestQueries queries_;
  int64_t columns_;
  int64_t cycles_ = 0;  // an estimate of those spent in the tree
};

template <class T, bool kIsPlus>
void search(const TreeView& tree, const NearestQueries& queries) {
  Search<T, kIsPlus>(tree, queries).run();
}

template <class T, bool kIsPlus>
double square(const double* query, const void* candidate, int64_t columns) {
  Vector<double> sums{};
  double tail = 0;
  for_lanes<double>(columns, [&]<class V>(int64_t column) {
    const auto stored = load<Lanes<T, kLaneCount<V>>>(static_cast<const T*>(candidate) + column);
    const auto add_square = [&](V& sum, V coordinates) {
      const V above = coordinates - load<V>(query + column);
      const V apart = kIsPlus ? larger(V{}, above) : above;
      sum += apart * apart;
    };
    if constexpr (kLaneCount<V> == 1) {
      add_square(tail, stored);
    } else {
      add_square(sums, __builtin_convertvector(stored, V));
    }
  });
  return fold_lanes(sums, [](auto a, auto b) { return a + b; }) + tail;
}

}  // namespace

template <Isa>
SquareLoop square_loop(DType dtype, Metric metric) {
  if (metric == Metric::kPlus) {
    return dtype == DType::kFloat32 ? square<float, true> : square<double, true>;
  }
  return dtype == DType::kFloat32 ? square<float, false> : square<double, false>;
}

template <Isa>
NearestLoop nearest_loop(DType dtype, Metric metric) {
  if (metric == Metric::kPlus) {
    return dtype == DType::kFloat32 ? search<float, true> : search<double, true>;
  }
  return dtype == DType::kFloat32 ? search<float, false> : search<double, false>;
}

template SquareLoop square_loop<kIsa>(DType, Metric);
template NearestLoop nearest_loop<kIsa>(DType, Metric);

}  // namespace evox_ops::cpu
