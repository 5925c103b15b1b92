// From the tensors of reduce_window and rolling to a call of the kernels.
#pragma once

#include <optional>

#include "core/window/kernels.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {

// Fills those of `values` and `picks` that are defined.
void run_window_kernel(Name op,
                       WindowFold fold,
                       const Tensor& operand,
                       const WindowShape& shape,
                       const Tensor& values,
                       const Tensor& picks);

// For kExpSums or kDistances. The weights are like the operand, and the shifts like the result.
Tensor fold_with_weights(Name op,
                         WindowFold fold,
                         const Tensor& operand,
                         const Tensor& weights,
                         const Tensor& shifts,
                         const WindowShape& shape);

// The order of dims in which the tensor is contiguous, if there is one other than its own that
// leaves `ordered_dims` in ascending order.
std::optional<at::DimVector> other_memory_order(const Tensor& tensor, at::IntArrayRef ordered_dims);

at::DimVector inverse_of(at::IntArrayRef order);

// `run(operand, shape)`, with the dims of both in another order meanwhile.
template <class Shape, class Run>
Tensor in_order(at::IntArrayRef order, const Tensor& operand, const Shape& shape, const Run& run) {
  return run(operand.permute(order), shape.permuted(order)).permute(inverse_of(order));
}

// Gives the result the layout of a channels-last or transposed operand.
template <class Shape, class Run>
Tensor in_memory_order(const Tensor& operand,
                       const Shape& shape,
                       at::IntArrayRef ordered_dims,
                       const Run& run) {
  const std::optional<at::DimVector> order = other_memory_order(operand, ordered_dims);
  return order ? in_order(*order, operand, shape, run) : run(operand, shape);
}

}  // namespace evox_ops::ops
