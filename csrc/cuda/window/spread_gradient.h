#pragma once

#include "core/rolling/kernels.h"

namespace evox_ops::cuda {

bool spread_gradient(const SpreadGradientCall& call);

}  // namespace evox_ops::cuda
