// Gradients that are passed on in some places and are 0 in the others, each by one call of a
// kernel. These give an undefined tensor unless all tensors are plain, and so need no derivative.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "core/base/order.h"
#include "ops/base/checks.h"

namespace evox_ops::ops {

// Where a selection among `operands` picks the one at `pick`.
Tensor pass_to_pick(Selection selection, size_t pick, at::TensorList operands, const Tensor& grad);

// The same for all wanted operands at once, or else nothing. Only this one runs on CUDA.
std::vector<Tensor> split_by_pick(Selection selection,
                                  at::TensorList operands,
                                  const Tensor& grad,
                                  const std::vector<bool>& wanted);

// Where `input` is not NaN. The gradient broadcasts to it.
Tensor pass_to_numbers(const Tensor& input, const Tensor& grad);

// Where `switch` among so many values picks the one at `pick`.
Tensor pass_to_choice(const Tensor& label, size_t count, size_t pick, const Tensor& grad);

}  // namespace evox_ops::ops
