#pragma once

#include "core/window/kernels.h"

namespace evox_ops::cuda {

bool spread_gradient(const SpreadGradientCall& call);

}  // namespace evox_ops::cuda
