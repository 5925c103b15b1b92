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
// Only for floats.
void find_lasts(const RollingCall& call);

}  // namespace evox_ops::cpu
