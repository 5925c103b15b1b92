#pragma once

#include "core/rolling/kernels.h"

namespace evox_ops::cuda {

void order_statistic(const RollingCall& call);

}  // namespace evox_ops::cuda
