// The derivatives of windows that pick an element. `picks` are flat indices, or -1 for none.
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/window/shape.h"

namespace evox_ops::ops {

// The picked elements, and 0 for none.
Tensor take_picks(const Tensor& elements, const Tensor& picks);

// The dtype in which to add up, one after another, the gradients of the windows that hold an
// element.
at::ScalarType dtype_of_chains(const Tensor& grad, const WindowShape& shape);

// The transpose of take_picks: for each element, the sum of the gradients of the windows that
// picked it.
Tensor pass_to_picks(const Tensor& grad, const Tensor& picks, const WindowShape& shape);

}  // namespace evox_ops::ops
