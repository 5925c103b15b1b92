#pragma once

#include "core/rolling/kernels.h"

namespace evox_ops::cpu {

bool spread_gradient(const SpreadGradientCall& call);

}  // namespace evox_ops::cpu
