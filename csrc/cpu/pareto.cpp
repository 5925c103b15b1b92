#include "core/pareto.h"

#include <algorithm>
#include <span>
#include <vector>

#include "cpu/backend.h"
#include "cpu/fronts.h"
#include "cpu/line_sorter.h"
#include "cpu/runtime.h"
#include "cpu/staging.h"

namespace evox_ops::cpu {
namespace {

// The costs of one set of points.
struct Costs {
  const std::byte* data;
  Steps steps;
  Extent extent;

  template <class T>
  T at(int64_t row, int64_t objective) const {
    return reinterpret_cast<const T*>(data)[row * steps.row + objective * steps.column];
  }
};

Costs costs_of(const ParetoCall& call, int64_t set) {
  const Dims& strides = call.costs.strides;
  return {call.costs.data + set * strides[0] * size_of(call.costs.dtype),
          {strides[1], strides[2]},
          {call.points, call.objectives}};
}

// With fewer large sets than threads, the threads share each set.
template <class Body>
void for_ranges_of_sets(const ParetoCall& call, const Body& body) {
  if (call.sets < thread_count() && call.points > kSortGrain) {
    body(0, call.sets);
  } else {
    const int64_t set_size = call.points * std::max<int64_t>(call.objectives, 1);
    parallel_for(call.sets, ceil_div(kSortGrain, set_size), body);
  }
}

constexpr int32_t kHasNan = -1;

// Gives each distinct row without a NaN a row of `keys`, in `order`, and returns their number.
// `point_of` receives each row's place among them.
template <class T>
int64_t merge_equal_rows(Costs costs, const int64_t* order, int64_t* keys, int32_t* point_of) {
  const auto [rows, objectives] = costs.extent;
  int32_t count = 0;
  for (int64_t i = 0; i < rows; ++i) {
    int64_t* point = keys + count * objectives;
    bool has_nan = false;
    for (int64_t objective = 0; objective < objectives; ++objective) {
      const T cost = costs.at<T>(order[i], objective);
      has_nan |= is_nan(cost);
      point[objective] = static_cast<int64_t>(sort_key(cost) ^ uint64_t{1} << 63U);
    }
    const auto equal = [](int64_t a, int64_t b) { return a == b; };  // cheaper than memcmp
    if (!has_nan && (count == 0 || !std::equal(point - objectives, point, point, equal))) {
      ++count;
    }
    point_of[order[i]] = has_nan ? kHasNan : count - 1;
  }
  return count;
}

// Returns the rows that the mask keeps. Their distances start at 0, and the others' stay at -inf.
std::span<int32_t> apply_mask(const Input& mask,
                              int64_t set,
                              std::span<int32_t> room,
                              double* distances) {
  const std::byte* flags = mask.address() + set * mask.strides[0];
  size_t count = 0;
  for (int32_t row = 0; row < std::ssize(room); ++row) {
    const bool is_kept = flags[row * mask.strides[1]] != std::byte{0};
    distances[row] = is_kept ? 0 : kLowest<double>;
    room[count] = row;
    count += static_cast<size_t>(is_kept);
  }
  return room.first(count);
}

// Adds every objective's terms to the distances of `rows`, of which there is at least one.
void add_crowding_terms(Costs costs, DType dtype, std::span<int32_t> rows, double* distances) {
  const int64_t count = std::ssize(rows);
  const Scratch memory(count * (int64_t{sizeof(int64_t)} + size_of(dtype)));
  auto* order = memory.data<int64_t>();
  auto* column = reinterpret_cast<std::byte*>(order + count);
  std::vector<LineKey> key{line_key(dtype, 1)};
  key[0].data = column;
  LineSorter sorter(key, count);
  for (int64_t objective = 0; objective < costs.extent.columns; ++objective) {
    visit_dtype(dtype, [&]<class T>() {
      T* values = reinterpret_cast<T*>(column);
      std::transform(rows.begin(), rows.end(), values,
                     [&](int32_t row) { return costs.at<T>(row, objective); });
      sorter.sort(order);
      const auto cost_at = [&](int64_t place) { return values[order[place]]; };
      for (int64_t place = 0; place < count; ++place) {
        distances[rows[order[place]]] += crowding_term(place, count, cost_at);
      }
    });
  }
}

}  // namespace

void CpuBackend::non_dominate_rank(const ParetoCall& call) const {
  const DType dtype = call.costs.dtype;
  const auto merge = visit_dtype(dtype, []<class T>() { return &merge_equal_rows<T>; });
  for_ranges_of_sets(call, [&](int64_t begin, int64_t end) {
    std::vector<LineKey> columns(call.objectives, line_key(dtype, call.costs.strides[1]));
    LineSorter sorter(columns, call.points);
    Scratch memory;
    auto* order = memory.reserve<int64_t>(call.points * (call.objectives + 2));
    int64_t* keys = order + call.points;
    auto* ranks = reinterpret_cast<int32_t*>(keys + call.points * call.objectives);
    for (int64_t set = begin; set < end; ++set) {
      const Costs costs = costs_of(call, set);
      for (int64_t objective = 0; objective < call.objectives; ++objective) {
        columns[objective].data = costs.data + objective * costs.steps.column * size_of(dtype);
      }
      sorter.sort(order);
      int32_t* out = reinterpret_cast<int32_t*>(call.out.data) + set * call.points;
      const SortedPoints points{keys, merge(costs, order, keys, out), call.objectives};
      if (points.count > 0) {
        call.objectives <= 3 ? rank_by_sweep(points, ranks) : rank_by_scan(points, ranks);
      }
      std::transform(out, out + call.points, out,
                     [&](int32_t point) { return point == kHasNan ? 0 : ranks[point]; });
    }
  });
}

void CpuBackend::crowding_distance(const ParetoCall& call, const Input& mask) const {
  for_ranges_of_sets(call, [&](int64_t begin, int64_t end) {
    const Scratch memory(call.points * int64_t{sizeof(double) + sizeof(int32_t)});
    auto* distances = memory.data<double>();
    const std::span room(reinterpret_cast<int32_t*>(distances + call.points), call.points);
    RunWriter writer(DType::kFloat64, call.out.dtype);
    for (int64_t set = begin; set < end; ++set) {
      if (const std::span rows = apply_mask(mask, set, room, distances); !rows.empty()) {
        add_crowding_terms(costs_of(call, set), call.costs.dtype, rows, distances);
      }
      writer.write(call.out.data + set * call.points * size_of(call.out.dtype), 1, memory.data(),
                   call.points);
    }
  });
}

}  // namespace evox_ops::cpu
