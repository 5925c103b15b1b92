// non_dominate_rank: sorts and merges the rows, for fronts.h to rank.

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "core/pareto/kernels.h"
#include "core/pareto/terms.h"
#include "cpu/pareto/fronts.h"
#include "cpu/pareto/loops.h"
#include "cpu/pareto/point_sets.h"

namespace evox_ops::cpu {
namespace {

// Rows of equal violation form a group, whose fronts follow those of all groups with less.
struct Groups {
  const uint64_t* violations;  // by row
  int32_t* starts;             // each group's first point, and then the number of points
  int32_t count;
};

// Gives each distinct row without a NaN a row of `keys`, in `order`, and fills in the groups.
// `point_of` receives each row's place among the keys, or if it has none, ~group.
template <class T, bool kHasGroups>
void merge_equal_rows(
    Costs costs, const int64_t* order, Groups& groups, int64_t* keys, int32_t* point_of) {
  const auto [rows, objectives] = costs.extent;
  const auto violation_at = [&, all = groups.violations](int64_t i) {
    return kHasGroups ? all[order[i]] : 0;
  };
  int32_t* const starts = groups.starts;
  int32_t count = 0;
  int32_t group = 0;
  int32_t start = 0;
  uint64_t previous = violation_at(0);
  for (int64_t i = 0; i < rows; ++i) {
    // Small groups would make a branch unpredictable.
    const uint64_t violation = violation_at(i);
    const bool is_new = violation != std::exchange(previous, violation);
    group += static_cast<int32_t>(is_new);
    start += (count - start) * static_cast<int32_t>(is_new);
    starts[group] = start;

    int64_t* point = keys + count * objectives;
    bool has_nan = violation == kFailed;
    for (int64_t objective = 0; objective < objectives; ++objective) {
      const T cost = costs.at<T>(order[i], objective);
      has_nan |= is_nan(cost);
      point[objective] = static_cast<int64_t>(sort_key(cost) ^ uint64_t{1} << 63U);
    }
    const auto equal = [](int64_t a, int64_t b) { return a == b; };  // cheaper than memcmp
    const bool repeats = count > 0 && std::equal(point - objectives, point, point, equal);
    if (!has_nan && (!repeats || count == start)) {
      ++count;
    }
    point_of[order[i]] = has_nan ? ~group : count - 1;
  }
  groups.count = group + 1;
  groups.starts[groups.count] = count;
}

// If the keys take few values, replaces them with their places among those. They then leave most of
// a sorted word to the objectives, and one sort does for both. Returns whether keys other than 0
// were seen to repeat.
bool shorten_if_few(std::span<uint64_t> keys, int32_t* slots) {
  if (std::adjacent_find(keys.begin(), keys.end(), std::not_equal_to()) == keys.end()) {
    return true;
  }
  const size_t most = std::min<size_t>(keys.size() / 16, 4096);
  const int bits = bit_width(4 * most + 1);
  std::vector<uint64_t> table(size_t{1} << bits, kFailed);
  std::vector<int32_t> used;
  for (size_t i = 0; i < keys.size(); ++i) {
    size_t slot = keys[i] * 0x9e3779b97f4a7c15 >> (64 - bits);  // Fibonacci hashing
    for (; table[slot] != keys[i] && table[slot] != kFailed;
         slot = (slot + 1) & (table.size() - 1)) {
    }
    if (table[slot] == kFailed) {
      if (used.size() == most || keys[i] == kFailed) {
        return i > used.size() + std::count(keys.data(), keys.data() + i, 0);
      }
      table[slot] = keys[i];
      used.push_back(static_cast<int32_t>(slot));
    }
    slots[i] = static_cast<int32_t>(slot);
  }
  std::sort(used.begin(), used.end(), [&](int32_t a, int32_t b) { return table[a] < table[b]; });
  for (size_t place = 0; place < used.size(); ++place) {
    table[used[place]] = place;
  }
  std::transform(slots, slots + keys.size(), keys.begin(),
                 [&](int32_t slot) { return table[slot]; });
  return true;
}

// An objective in which all points agree changes neither their order nor their ranks.
SortedPoints without_constant_objectives(SortedPoints points) {
  const auto varies = [&](int64_t objective) {
    for (int64_t point = 1; point < points.count; ++point) {
      if (points[point][objective] != points[0][objective]) {
        return true;
      }
    }
    return false;
  };
  int64_t leading = 0;
  for (; leading < points.objectives && varies(leading); ++leading) {
  }
  if (leading == points.objectives) {
    return points;
  }
  std::vector<int64_t> kept(points.objectives);
  std::iota(kept.begin(), kept.end(), 0);
  std::erase_if(kept, std::not_fn(varies));
  int64_t* target = points.keys;
  for (int64_t point = 0; point < points.count; ++point) {
    for (const int64_t objective : kept) {
      *target++ = points[point][objective];
    }
  }
  return {points.keys, points.count, std::ssize(kept)};
}

int32_t rank_many(SortedPoints points, int32_t first, int32_t* ranks) {
  if (points.objectives > 3) {
    points = without_constant_objectives(points);
  }
  if (points.objectives <= 3) {
    return rank_by_sweep(points, first, ranks);
  }
  const bool may_need_tree =
      points.objectives == 4 && is_tree_faster(points.count, 1, points.count);
  return (may_need_tree ? rank_by_tree : rank_by_scan)(points, first, ranks);
}

// Ranks the sets of one thread.
class Ranker {
 public:
  Ranker(const ParetoCall& call, const RankOptions& options)
      : call_(&call),
        options_(&options),
        columns_(call.objectives, line_key(call.costs.dtype, call.costs.strides[1])),
        sorter_(columns_, call.points),
        merge_(visit_stored(call.costs.dtype,
                            [&]<class T>() {
                              return options.violations ? &merge_equal_rows<T, true>
                                                        : &merge_equal_rows<T, false>;
                            })),
        memory_((call.points * (call.objectives + 3) + 1) * int64_t{sizeof(int64_t)}),
        order_(memory_.data<int64_t>()),
        keys_(order_ + call.points),
        violations_(reinterpret_cast<uint64_t*>(keys_ + call.points * call.objectives)),
        ranks_(reinterpret_cast<int32_t*>(violations_ + call.points)),
        groups_{violations_, ranks_ + call.points, 0} {
    if (options.violations) {
      columns_.insert(columns_.begin(), line_key(DType::kUInt64, 1));
      columns_[0].data = reinterpret_cast<const std::byte*>(violations_);
    }
  }

  void rank(int64_t set) {
    const Costs costs = costs_of(*call_, set);
    const std::span objectives = std::span(columns_).last(call_->objectives);
    for (int64_t i = 0; i < call_->objectives; ++i) {
      objectives[i].data = costs.data + i * costs.steps.column * size_of(call_->costs.dtype);
    }
    if (const auto& violations = options_->violations) {
      read_violations(*violations, set);
    }
    sorter_.sort(order_);
    int32_t* out = reinterpret_cast<int32_t*>(call_->out.data) + set * call_->points;
    merge_(costs, order_, groups_, keys_, out);
    const int32_t fronts = rank_groups();
    std::transform(out, out + call_->points, out, [&, ranks = ranks_](int32_t point) {
      return point >= 0 ? ranks[point] : (options_->nan_last ? fronts : groups_.starts[~point]);
    });
  }

 private:
  void read_violations(const Input& input, int64_t set) {
    const std::span keys(violations_, call_->points);
    const std::byte* first = input.data + set * input.strides[0] * size_of(input.dtype);
    EVOX_LOOP(violation_loop)(input.dtype)(violations_, first, input.strides[1], call_->points,
                                           options_->nan_last);
    columns_[0].is_often_tied = shorten_if_few(keys, ranks_);
  }

  // Returns the number of fronts, and leaves each group's first rank in place of its start.
  int32_t rank_groups() {
    const int64_t objectives = call_->objectives;
    // Rows with a NaN join their group's first front, unless they go last.
    const int32_t fewest_fronts = options_->nan_last ? 0 : 1;
    const auto rank_large =
        options_->wants_first_front && objectives == 3 ? find_first_front : rank_many;
    int32_t next = 0;
    for (int32_t *start = groups_.starts, *end = start + groups_.count; start < end; ++start) {
      const SortedPoints points{keys_ + *start * objectives, start[1] - *start, objectives};
      int32_t* ranks = ranks_ + std::exchange(*start, next);
      const int32_t past = points.count <= max_pairwise_points(objectives)
                               ? rank_by_pairs(points, next, ranks)
                               : rank_large(points, next, ranks);
      next = std::max(past, next + fewest_fronts);
    }
    return next;
  }

  const ParetoCall* call_;
  const RankOptions* options_;
  std::vector<LineKey> columns_;
  LineSorter sorter_;
  decltype(&merge_equal_rows<float, true>) merge_;
  Scratch memory_;
  int64_t* order_;
  int64_t* keys_;
  uint64_t* violations_;
  int32_t* ranks_;
  Groups groups_;
};

void non_dominate_rank(const ParetoCall& call, const RankOptions& options) {
  for_ranges_of_sets(call, [&](int64_t begin, int64_t end) {
    Ranker ranker(call, options);
    for (int64_t set = begin; set < end; ++set) {
      ranker.rank(set);
    }
  });
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::ParetoKernels evox_ops::ParetoKernels::kCpu{cpu::non_dominate_rank,
                                                            cpu::crowding_distance};
