#pragma once

#include "core/window/kernels.h"

namespace evox_ops::cuda {

void window_product(const ProductCall& call);

}  // namespace evox_ops::cuda
