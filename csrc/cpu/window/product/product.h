#pragma once

#include "core/window/product_call.h"

namespace evox_ops::cpu {

void window_product(const ProductCall& call);

}  // namespace evox_ops::cpu
