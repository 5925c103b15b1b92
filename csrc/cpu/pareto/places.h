// Stands in for each cost but the first with its place in its objective's stable order. An earlier
// point then dominates a later one exactly if all its places are lower.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/base/runtime.h"
#include "cpu/pareto/fronts.h"
#include "cpu/sort/line_sorter.h"

namespace evox_ops::cpu {

// Writes `encode(place)` for each point, in a row for each objective but the first.
template <class T, class Encode>
void find_places(SortedPoints points, T* rows, const Encode& encode) {
  const int64_t width = points.objectives - 1;
  parallel_for(width, ceil_div(kSortGrain, points.count), [&](int64_t begin, int64_t end) {
    std::vector<LineKey> key{line_key(DType::kInt64, points.objectives)};
    LineSorter sorter(key, points.count);
    Scratch memory;
    auto* order = memory.reserve<int64_t>(points.count);
    for (int64_t column = begin; column < end; ++column) {
      key[0].data = reinterpret_cast<const std::byte*>(points.keys + 1 + column);
      sorter.sort(order);
      for (int64_t place = 0; place < points.count; ++place) {
        rows[column * points.count + order[place]] = encode(place);
      }
    }
  });
}

}  // namespace evox_ops::cpu
