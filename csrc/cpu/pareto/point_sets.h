// What ranking and crowding share: the sets of a call.
#pragma once

#include <algorithm>

#include "core/pareto/kernels.h"
#include "cpu/base/runtime.h"
#include "cpu/sort/line_sorter.h"

namespace evox_ops::cpu {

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

inline Costs costs_of(const ParetoCall& call, int64_t set) {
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

void crowding_distance(const ParetoCall& call, const Input& mask);

}  // namespace evox_ops::cpu
