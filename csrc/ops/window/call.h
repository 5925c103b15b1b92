// From the tensors of reduce_window and rolling to a call of the kernels.
#pragma once

#include <optional>

#include "core/window/kernels.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {

Tensor allocate_windows(Name op, bool is_meta, const WindowShape& shape, at::TensorOptions options);

// Fills those of `values` and `picks` that are defined.
RangeFaults run_window_kernel(Name op,
                              WindowCall call,
                              const Tensor& operand,
                              const WindowShape& shape,
                              const Tensor& values,
                              const Tensor& picks);

// For kExpSums or kDistances. The weights are like the operand, and the shifts like the result.
Tensor fold_with_weights(Name op,
                         WindowCall call,
                         const Tensor& operand,
                         const Tensor& weights,
                         const Tensor& shifts,
                         const WindowShape& shape);

// The order of dims in which the tensor is contiguous, if there is one other than its own.
std::optional<at::DimVector> other_memory_order(const Tensor& tensor);

at::DimVector inverse_of(at::IntArrayRef order);

}  // namespace evox_ops::ops
