#pragma once

#include "core/window/kernels.h"

namespace evox_ops::cpu {

bool spread_gradient(const SpreadGradientCall& call);

}  // namespace evox_ops::cpu
