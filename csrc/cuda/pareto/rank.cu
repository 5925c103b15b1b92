// A point's rank is the length of the longest chain of points that dominates it. A block ranks a
// tile of points by peeling its fronts. In lexicographic order chains only run forward, so a larger
// set is ranked one tile after another, and each tile raises the lower bounds of the later points.
//
// The launches depend on the shape alone, not on the number of fronts, which the host would have to
// wait for. Memory is linear: dominance is stored only within a tile.

#include <vector>

#include "cuda/block/reduce.h"
#include "cuda/pareto/points.h"

namespace evox_ops::cuda {
namespace {

constexpr int kTilePoints = kMaxBlockSize;
constexpr int kTileWords = kTilePoints / kWarpSize;

// Each point's dominators in its own tile.
struct TileBits {
  PointBits* words;
  int64_t point_count;

  EVOX_INLINE PointBits& at(int64_t point, int word) const {
    return words[word * point_count + point];
  }
};

struct PeelSpace {
  Pack<PointBits, kTileWords> unranked;
  WarpSpace<int32_t> levels;
};

// The rank of a thread's point, which is at least `bound`. Each round takes the lowest rank that is
// left, so there are no more rounds than points.
EVOX_INLINE int32_t
peel(Block block, TileBits bits, int64_t point, int32_t bound, PeelSpace& space) {
  constexpr int32_t kNone = INT32_MAX;
  const auto dominators = make_pack<kTileWords>(
      [&](int word) { return word < block.size / kWarpSize ? bits.at(point, word) : 0; });
  if (block.warp() == 0 && block.lane() >= block.size / kWarpSize) {
    space.unranked[block.lane()] = 0;
  }
  int32_t rank = kNone;
  for (int32_t level = -1; level != kNone;) {
    const PointBits unranked = block.ballot(rank == kNone);
    if (block.lane() == 0) {
      space.unranked[block.warp()] = unranked;
    }
    block.sync();
    int32_t earliest = kNone;
    if (rank == kNone) {
      PointBits blockers = 0;
      EVOX_UNROLL
      for (int word = 0; word < kTileWords; ++word) {
        blockers |= dominators[word] & space.unranked[word];
      }
      earliest = blockers == 0 ? larger(bound, level + 1) : kNone;
    }
    level = reduce_block(
        block, earliest, kNone, [](int32_t a, int32_t b) { return smaller(a, b); }, space.levels);
    rank = earliest == level ? smaller(rank, level) : rank;
  }
  return rank;
}

// A block ranks a whole set, in the order of its rows.
template <class Key>
struct RankSmallSets {
  using Shared = PeelSpace;
  static constexpr int kThreads = kTilePoints;

  Points<Key> points;
  TileBits bits;
  int64_t set_size;
  int32_t* out;
  Violations source;

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const int64_t first = block.index * block.size;
    const int64_t point = first + block.thread;
    const bool is_real = block.thread < set_size;
    points.fill(point, source, block.index, is_real ? block.thread : -1);
    block.sync();
    EVOX_NO_UNROLL
    for (int word = 0; word < block.size / kWarpSize; ++word) {
      bits.at(point, word) =
          is_real ? points.dominators(point, first + int64_t{word} * kWarpSize) : 0;
    }
    const int32_t rank = peel(block, bits, point, 0, shared);
    if (is_real) {
      out[block.index * set_size + block.thread] = rank;
    }
  }
};

struct FindViolations {
  Divisor set_size;
  uint64_t* keys;
  Violations source;

  EVOX_INLINE void operator()(int64_t index) const {
    const auto [set, row] = set_size.divide(index);
    keys[index] = source.key(set, row);
  }
};

// The sets of a call, each by violation and then in lexicographic order.
struct SortedSets {
  const int64_t* order;
  int64_t size;
  Divisor padded_size;
  // A point's lower bound, until its tile has been peeled.
  int32_t* ranks;
};

template <class Key>
struct GatherPoints {
  Points<Key> points;
  SortedSets sets;
  Violations source;

  EVOX_INLINE void operator()(int64_t point) const {
    const auto [set, place] = sets.padded_size.divide(point);
    points.fill(point, source, set, place < sets.size ? sets.order[set * sets.size + place] : -1);
    sets.ranks[point] = 0;
  }
};

template <class Key>
struct FindDominatorsInTiles {
  Points<Key> points;
  SortedSets sets;
  TileBits bits;
  Divisor point_count{points.count};

  EVOX_INLINE void operator()(int64_t index) const {
    const auto [word, point] = point_count.divide(index);
    const int64_t place = sets.padded_size.divide(point).remainder;
    const int64_t distance = place % kTilePoints - word * kWarpSize;
    bits.at(point, static_cast<int>(word)) =
        distance > 0 && place < sets.size ? points.dominators(point, point - distance) : 0;
  }
};

// Ranks one tile of each set, whose lower bounds take in all earlier tiles.
struct PeelTile {
  using Shared = PeelSpace;
  static constexpr int kThreads = kTilePoints;

  SortedSets sets;
  TileBits bits;
  int64_t first_place;
  int32_t* out;

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const int64_t place = first_place + block.thread;
    const int64_t point = block.index * sets.padded_size.value() + place;
    const int32_t rank = peel(block, bits, point, sets.ranks[point], shared);
    sets.ranks[point] = rank;
    if (place < sets.size) {
      out[block.index * sets.size + sets.order[block.index * sets.size + place]] = rank;
    }
  }
};

// Lifts the points after a tile above their dominators in it. A block takes kWarpSize of them, and
// each of its warps some words of the tile.
template <class Key>
struct RaiseLowerBounds {
  using Shared = TeamSpace<int32_t>;
  static constexpr int kThreads = kBlockSize;

  Points<Key> points;
  SortedSets sets;
  int64_t first_place;
  Divisor blocks_per_set;
  Teams teams{kBlockBits - kWarpBits, /*are_interleaved=*/true};

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const auto [set, run] = blocks_per_set.divide(block.index);
    const int64_t tile = set * sets.padded_size.value() + first_place;
    const int64_t point = tile + kTilePoints + run * kWarpSize + block.lane();
    int32_t highest = -1;
    EVOX_NO_UNROLL
    for (int word = block.warp(); word < kTileWords; word += teams.size()) {
      const int64_t first = tile + int64_t{word} * kWarpSize;
      const PointBits dominators = points.dominators(point, first);
      const auto ranks = *reinterpret_cast<const Pack<int32_t, kWarpSize>*>(sets.ranks + first);
      EVOX_UNROLL
      for (int other = 0; other < kWarpSize; ++other) {
        highest = (dominators >> other & 1U) != 0 ? larger(highest, ranks[other]) : highest;
      }
    }
    highest = reduce_team(
        block, teams, highest, [](int32_t a, int32_t b) { return larger(a, b); }, shared);
    if (block.warp() == 0) {
      sets.ranks[point] = larger(sets.ranks[point], highest + 1);
    }
  }
};

Scratch<int64_t> sort_points(const ParetoCall& call,
                             const Violations& source,
                             const RankOptions& options) {
  const Dims sizes{call.sets, call.points};
  const Input& costs = call.costs;
  std::vector<Input> columns;
  columns.reserve(call.objectives + 1);
  Scratch<uint64_t> violations;
  if (options.violations || options.nan_last) {
    violations = Scratch<uint64_t>(element_count(sizes));
    launch(element_count(sizes), FindViolations{Divisor(call.points), violations.data(), source});
    // With none given, a key is 0 or kFailed, and one of its bytes saves the sort seven passes.
    const DType dtype = options.violations ? DType::kUInt64 : DType::kUInt8;
    const int64_t step = size_of(DType::kUInt64) / size_of(dtype);
    columns.push_back(
        {reinterpret_cast<std::byte*>(violations.data()), dtype, {call.points * step, step}});
  }
  for (int64_t objective = 0; objective < call.objectives; ++objective) {
    columns.push_back({costs.data + objective * costs.strides[2] * size_of(costs.dtype),
                       costs.dtype,
                       {costs.strides[0], costs.strides[1]}});
  }
  if (columns.empty()) {
    columns.push_back({nullptr, DType::kBool, Dims(2)});  // lexsort needs a key
  }
  Scratch<int64_t> order(element_count(sizes));
  SortKernels::EVOX_CUDA_TABLE.lexsort(sizes, 1, columns, as_order(order, sizes));
  return order;
}

template <class Key>
void rank_by_keys(const ParetoCall& call, const RankOptions& options) {
  const Violations source(call, options);
  const bool has_violations = options.violations || options.nan_last;
  const bool is_small = call.points <= kTilePoints;
  const auto order = is_small ? Scratch<int64_t>() : sort_points(call, source, options);

  const int64_t padded_size = ceil_div(call.points, kWarpSize) * kWarpSize;
  const auto tile_size = [&](int64_t first) {
    return static_cast<int>(smaller<int64_t>(padded_size - first, kTilePoints));
  };
  const int64_t count = call.sets * padded_size;
  const Scratch<Key> keys(count * call.objectives);
  const auto violations = has_violations ? Scratch<uint64_t>(count) : Scratch<uint64_t>();
  const Scratch<bool> has_nan(count);
  const Scratch<PointBits> words(count * (tile_size(0) / kWarpSize));
  const Points<Key> points{keys.data(), violations.data(), has_nan.data(), count, call.objectives};
  const TileBits bits{words.data(), count};
  auto* out = reinterpret_cast<int32_t*>(call.out.data);
  if (is_small) {
    launch_blocks(call.sets, RankSmallSets<Key>{points, bits, call.points, out, source},
                  tile_size(0));
    return;
  }

  const Scratch<int32_t> ranks(count);
  const SortedSets sets{order.data(), call.points, Divisor(padded_size), ranks.data()};
  launch(count, GatherPoints<Key>{points, sets, source});
  launch(count * kTileWords, FindDominatorsInTiles<Key>{points, sets, bits});
  for (int64_t first = 0; first < padded_size; first += kTilePoints) {
    launch_blocks(call.sets, PeelTile{sets, bits, first, out}, tile_size(first));
    if (const int64_t runs = (padded_size - first - kTilePoints) / kWarpSize; runs > 0) {
      launch_blocks(call.sets * runs, RaiseLowerBounds<Key>{points, sets, first, Divisor(runs)});
    }
  }
}

void non_dominate_rank(const ParetoCall& call, const RankOptions& options) {
  size_of(call.costs.dtype) == 8 ? rank_by_keys<uint64_t>(call, options)
                                 : rank_by_keys<uint32_t>(call, options);
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::ParetoKernels evox_ops::ParetoKernels::EVOX_CUDA_TABLE{cuda::non_dominate_rank,
                                                                       cuda::crowding_distance};
