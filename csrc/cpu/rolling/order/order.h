// The routes of median, quantile, rank and last.
#pragma once

#include <algorithm>

#include "core/rolling/kernels.h"

namespace evox_ops::cpu {

// The axis along which a step changes the least of a window.
inline const WindowAxis* most_shared_axis(const WindowForm& form) {
  return std::ranges::max_element(form.axes, {}, &WindowAxis::reads);
}

void slide_in_lanes(const RollingCall& call, DType accumulator);
void slide_over_ranks(const RollingCall& call);
// Only for the values of 8 and 16 bits.
void slide_over_tallies(const RollingCall& call);
// Only for floats, along one axis.
void find_lasts(const RollingCall& call);

}  // namespace evox_ops::cpu
