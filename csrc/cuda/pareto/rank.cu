// A point's rank is the length of the longest chain of points that dominates it. In lexicographic
// order chains only run forward, so the points are settled one block after another. The launches
// then depend on the shape alone, not on the number of fronts, which the host would have to wait
// for. Memory is linear: dominance is stored only within a block.

#include <vector>

#include "cuda/pareto/point_sets.h"

namespace evox_ops::cuda {
namespace {

// One bit for each point of a block.
using PointBits = uint64_t;
constexpr int kBlockPoints = 64;

// Each row's violation key. With nan_last, a NaN in its costs counts too.
struct FindViolations {
  Costs costs;
  Divisor set_size;
  int64_t objectives;
  bool nan_last;
  uint64_t* keys;
  Operands<1> violations{};

  EVOX_INLINE void operator()(int64_t point) const {
    const Divisor::Result place = set_size.divide(point);
    uint64_t key = violations.map(0, point, [&](auto x) { return violation_key(x, nan_last); })[0];
    for (int64_t objective = 0; nan_last && objective < objectives; ++objective) {
      visit_stored(costs.dtype(), [&]<class T>() {
        key = is_nan(costs.at<T>(place.quotient, place.remainder, objective)) ? kFailed : key;
      });
    }
    keys[point] = key;
  }
};

// The points of all sets, numbered set after set, by violation and then in lexicographic order.
template <class Key>
struct SortedPoints {
  Key* keys;  // a row per objective
  uint64_t* violations;
  // Whether a NaN keeps the point's objectives from counting.
  bool* has_nan;
  int64_t count;
  int64_t objectives;
  Divisor set_size;

  // Which of the `size` earlier points from `first` on dominate `point`.
  EVOX_INLINE PointBits dominators(int64_t point, int64_t first, int size) const {
    const uint64_t violation = violations[point];
    PointBits less_violating = 0;
    if (violations[first] < violation) {
      const int64_t less =
          first_failure(size, [&](int64_t other) { return violations[first + other] < violation; });
      less_violating = ~PointBits{0} >> (kBlockPoints - less);
    }
    PointBits worse = has_nan[point] ? ~PointBits{0} : 0;
    PointBits better = 0;
    for (int64_t objective = 0; objective < objectives && ~worse != 0; ++objective) {
      const Key* row = keys + objective * count;
      const Key own = row[point];
      for (int other = 0; other < size; ++other) {
        worse |= static_cast<PointBits>(row[first + other] > own) << other;
        better |= static_cast<PointBits>(row[first + other] < own) << other;
      }
    }
    return less_violating | (better & ~worse);
  }

  EVOX_INLINE int place_in_block(int64_t point) const {
    return static_cast<int>(set_size.divide(point).remainder % kBlockPoints);
  }
};

// A point with a NaN gets the highest keys, so that its objectives dominate nothing.
template <class Key>
struct GatherKeys {
  Costs costs;
  const int64_t* order;
  const uint64_t* violations;  // by row, or null for none
  SortedPoints<Key> points;
  int32_t* lower_bounds;

  EVOX_INLINE void operator()(int64_t point) const {
    const int64_t set = points.set_size.divide(point).quotient;
    const int64_t row = set * points.set_size.value() + order[point];
    points.violations[point] = violations != nullptr ? violations[row] : 0;
    bool found_nan = points.violations[point] == kFailed;
    for (int64_t objective = 0; objective < points.objectives; ++objective) {
      visit_stored(costs.dtype(), [&]<class T>() {
        const T cost = costs.at<T>(set, order[point], objective);
        found_nan |= is_nan(cost);
        points.keys[objective * points.count + point] = static_cast<Key>(sort_key(cost));
      });
    }
    for (int64_t objective = 0; found_nan && objective < points.objectives; ++objective) {
      points.keys[objective * points.count + point] = kHighest<Key>;
    }
    points.has_nan[point] = found_nan;
    lower_bounds[point] = 0;
  }
};

template <class Key>
struct FindDominatorsInBlock {
  SortedPoints<Key> points;
  PointBits* dominators;

  EVOX_INLINE void operator()(int64_t point) const {
    const int place = points.place_in_block(point);
    dominators[point] = points.dominators(point, point - place, place);
  }
};

// The steps in the longest chain to each point from each place of its block up to its own.
struct Chains {
  static constexpr int8_t kNone = -1;

  int8_t* steps;
  int64_t block_size;

  EVOX_INLINE int8_t& to(int64_t point, int from_place) const {
    return steps[point * block_size + from_place];
  }
};

// Follows the chains that start at one point, to the end of its block.
struct MeasureChains {
  Divisor set_size;
  const PointBits* dominators;
  Chains chains;

  EVOX_INLINE void operator()(int64_t start) const {
    const int64_t place_in_set = set_size.divide(start).remainder;
    const auto from = static_cast<int>(place_in_set % kBlockPoints);
    const int64_t first = start - from;
    const int64_t size = smaller<int64_t>(set_size.value() - (place_in_set - from), kBlockPoints);
    chains.to(start, from) = 0;
    PointBits reached = PointBits{1} << from;
    for (int place = from + 1; place < size; ++place) {
      const PointBits links = dominators[first + place] & reached;
      int longest = Chains::kNone;
      for (int link = from; links >> link != 0; ++link) {
        if ((links >> link & 1U) != 0) {
          longest = larger(longest, chains.to(first + link, from) + 1);
        }
      }
      chains.to(first + place, from) = static_cast<int8_t>(longest);
      reached |= static_cast<PointBits>(links != 0) << place;
    }
  }
};

// The same run of places in every set.
struct Places {
  int64_t first;
  Divisor count;
  int64_t set_size;

  struct Point {
    int64_t start_of_set;
    int64_t number;
  };

  EVOX_INLINE Point operator[](int64_t index) const {
    const auto [set, offset] = count.divide(index);
    return {set * set_size, set * set_size + first + offset};
  }
};

// Ranks a block whose lower bounds take in all earlier blocks.
struct SettleBlock {
  Places block;
  Chains chains;
  const int32_t* lower_bounds;
  const int64_t* order;
  int32_t* ranks;
  int32_t* out;

  EVOX_INLINE void operator()(int64_t index) const {
    const auto [start_of_set, point] = block[index];
    const int64_t first = start_of_set + block.first;
    int32_t rank = 0;
    for (int from = 0; from <= point - first; ++from) {
      const int8_t steps = chains.to(point, from);
      rank = larger(rank, steps == Chains::kNone ? 0 : lower_bounds[first + from] + steps);
    }
    ranks[point] = rank;
    out[start_of_set + order[point]] = rank;
  }
};

// Lifts the points after a block above their dominators in it.
template <class Key>
struct RaiseLowerBounds {
  Places later;
  SortedPoints<Key> points;
  const int32_t* ranks;
  int32_t* lower_bounds;

  EVOX_INLINE void operator()(int64_t index) const {
    const auto [start_of_set, point] = later[index];
    const int64_t first = start_of_set + later.first - kBlockPoints;
    const PointBits dominators = points.dominators(point, first, kBlockPoints);
    int32_t bound = lower_bounds[point];
    for (int place = 0; place < kBlockPoints; ++place) {
      bound = larger(bound, (dominators >> place & 1U) != 0 ? ranks[first + place] + 1 : 0);
    }
    lower_bounds[point] = bound;
  }
};

template <class Key>
void rank_in_order(const ParetoCall& call, const int64_t* order, const uint64_t* violations) {
  const int64_t count = call.sets * call.points;
  const int64_t block_size = smaller<int64_t>(call.points, kBlockPoints);
  const Scratch<Key> keys(count * call.objectives);
  const Scratch<uint64_t> sorted_violations(count);
  const Scratch<bool> has_nan(count);
  const Scratch<PointBits> dominators(count);
  const Scratch<int8_t> steps(count * block_size);
  const Scratch<int32_t> lower_bounds(count);
  const Scratch<int32_t> ranks(count);
  const SortedPoints<Key> points{keys.data(), sorted_violations.data(), has_nan.data(),
                                 count,       call.objectives,          Divisor(call.points)};
  const Chains chains{steps.data(), block_size};

  launch(count, GatherKeys<Key>{Costs(call.costs), order, violations, points, lower_bounds.data()});
  launch(count, FindDominatorsInBlock<Key>{points, dominators.data()});
  launch(count, MeasureChains{points.set_size, dominators.data(), chains});
  for (int64_t first = 0; first < call.points; first += kBlockPoints) {
    const int64_t end = smaller(first + kBlockPoints, call.points);
    const Places block{first, Divisor(end - first), call.points};
    launch(call.sets * (end - first),
           SettleBlock{block, chains, lower_bounds.data(), order, ranks.data(),
                       reinterpret_cast<int32_t*>(call.out.data)});
    if (end < call.points) {
      const Places later{end, Divisor(call.points - end), call.points};
      launch(call.sets * (call.points - end),
             RaiseLowerBounds<Key>{later, points, ranks.data(), lower_bounds.data()});
    }
  }
}

void non_dominate_rank(const ParetoCall& call, const RankOptions& options) {
  const Dims sizes{call.sets, call.points};
  const Input& costs = call.costs;
  std::vector<Input> columns;
  columns.reserve(call.objectives + 1);
  Scratch<uint64_t> violations;
  if (options.violations || options.nan_last) {
    violations = Scratch<uint64_t>(element_count(sizes));
    FindViolations find{Costs(costs), Divisor(call.points), call.objectives, options.nan_last,
                        violations.data()};
    const Dims by_rows = row_major_strides(sizes);
    find.violations.add(options.violations.value_or(Input{nullptr, DType::kBool, Dims(2)}), sizes,
                        by_rows);
    launch(element_count(sizes), find);
    columns.push_back({reinterpret_cast<std::byte*>(violations.data()), DType::kUInt64, by_rows});
  }
  for (int64_t objective = 0; objective < call.objectives; ++objective) {
    columns.push_back({costs.data + objective * costs.strides[2] * size_of(costs.dtype),
                       costs.dtype,
                       {costs.strides[0], costs.strides[1]}});
  }
  if (columns.empty()) {
    columns.push_back({nullptr, DType::kBool, Dims(2)});  // lexsort needs a key
  }
  const Scratch<int64_t> order(element_count(sizes));
  SortKernels::EVOX_CUDA_TABLE.lexsort(sizes, 1, columns, as_order(order, sizes));
  size_of(costs.dtype) == 8 ? rank_in_order<uint64_t>(call, order.data(), violations.data())
                            : rank_in_order<uint32_t>(call, order.data(), violations.data());
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::ParetoKernels evox_ops::ParetoKernels::EVOX_CUDA_TABLE{cuda::non_dominate_rank,
                                                                       cuda::crowding_distance};
