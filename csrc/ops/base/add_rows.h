// The gradient of picking rows, summed in float64 on the CPU. Torch's own ways need the terms
// widened first, and take short rows an element at a time.
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/base/checks.h"

namespace evox_ops::ops {

// Whether both are plain CPU tensors, and the terms are float32 or float64.
bool can_add_rows(const Tensor& picks, const Tensor& terms);

// Adds each row of `terms` to the row of `sums` that the int64 `picks` names. `sums` is a new
// float64 tensor, with rows like those of `terms`.
void add_rows(const Tensor& sums, const Tensor& picks, const Tensor& terms);

}  // namespace evox_ops::ops
