// Windows along one dim that are whole and share no element. They are slices, for which the reduce
// kernel needs no partial results.
#pragma once

#include <optional>

#include "core/rolling/kernels.h"
#include "core/window/kernels.h"

namespace evox_ops::cpu {

// The reduction that gives the same values with no init value, or that finds each pick.
std::optional<Reduction> reduction_of_slices(const WindowCall& call);

void fold_slices(const WindowCall& call);
void fold_slices(const RollingCall& call);

}  // namespace evox_ops::cpu
