// The gradients of l2, var, std and log_sum in fewer passes than their formulas take. These look at
// values and work in place, so they need plain tensors.
#pragma once

#include "ops/reduce/request.h"

namespace evox_ops::ops {

// In float32 or wider, and it broadcasts to the input. The request keeps its dims, and
// `result_grad` is like its result. Undefined for another reduction, and if a slice is too large,
// too small or not finite.
Tensor gradient_of_plain(const Request& request, const Tensor& input, const Tensor& result_grad);

}  // namespace evox_ops::ops
