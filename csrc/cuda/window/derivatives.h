#pragma once

#include "core/rolling/kernels.h"
#include "core/window/kernels.h"

namespace evox_ops::cuda {

void window_product(const ProductCall& call);
bool spread_gradient(const SpreadGradientCall& call);

}  // namespace evox_ops::cuda
