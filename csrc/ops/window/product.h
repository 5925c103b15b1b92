// Derivatives of window products, by way of products of jets (see core/window/product.h).
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/base/checks.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {

// `x` is float32 or float64 in both, and both are differentiable.

// The derivative of each window's product along `tangent`.
Tensor window_product_tangent(const Tensor& x, const Tensor& tangent, const WindowShape& shape);

// The gradient of the sum of each window's product times its `grad`.
Tensor window_product_gradient(const Tensor& x, const Tensor& grad, const WindowShape& shape);

}  // namespace evox_ops::ops
