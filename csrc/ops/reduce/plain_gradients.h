// The gradients of l2, var and std in fewer passes than their formulas take. These look at values
// and work in place, so they need plain tensors.
#pragma once

#include "ops/reduce/request.h"

namespace evox_ops::ops {

// The request keeps its dims, and the gradient is like its result. Undefined for another reduction,
// for 16-bit floats, and if a slice is too large, too small or not finite.
Tensor gradient_of_plain(const Request& request, const Tensor& x, const Tensor& grad);

}  // namespace evox_ops::ops
