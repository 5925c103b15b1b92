// crowding_distance: one sort for each objective.

#include <algorithm>
#include <span>
#include <vector>

#include "core/pareto/kernels.h"
#include "core/pareto/terms.h"
#include "cpu/base/staging.h"
#include "cpu/pareto/point_sets.h"

namespace evox_ops::cpu {
namespace {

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
    visit_stored(dtype, [&]<class T>() {
      T* values = reinterpret_cast<T*>(column);
      std::transform(rows.begin(), rows.end(), values,
                     [&](int32_t row) { return costs.at<T>(row, objective); });
      sorter.sort(order);
      const auto cost_at = [&](int64_t place) { return values[order[place]]; };
      const FiniteRange range = finite_range(count, cost_at);
      for (int64_t place = 0; place < count; ++place) {
        distances[rows[order[place]]] += crowding_term(place, count, range, cost_at);
      }
    });
  }
}

}  // namespace

void crowding_distance(const ParetoCall& call, const Input& mask) {
  for_ranges_of_sets(call, [&](int64_t begin, int64_t end) {
    const Scratch memory(call.points * int64_t{sizeof(double) + sizeof(int32_t)});
    auto* distances = memory.data<double>();
    const std::span room(reinterpret_cast<int32_t*>(distances + call.points), call.points);
    RunWriter writer(DType::kFloat64, call.out.dtype, Amid::kScalars);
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
