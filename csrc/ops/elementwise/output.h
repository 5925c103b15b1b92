// The memory layout of an elementwise result.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "core/base/operands.h"
#include "ops/base/checks.h"

namespace evox_ops::ops {

// A new tensor, whose dims are ordered in memory like those of the first input that orders them.
Tensor allocate_like(Name op,
                     at::IntArrayRef sizes,
                     at::TensorOptions options,
                     const std::vector<Input>& inputs);

}  // namespace evox_ops::ops
