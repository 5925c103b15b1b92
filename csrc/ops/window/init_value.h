// From an init value to the operand's dtype. A float rounds. For an integer, the bitwise
// computations keep the low bits, maxima and minima truncate and saturate, and add and mul refuse
// what it cannot hold. `computation` is the one that the user named, even on bool.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/window/computation.h"
#include "ops/base/checks.h"

namespace evox_ops::ops {

// For a concrete number, and any dtype but uint64.
at::Scalar convert_init(const at::Scalar& init, Computation computation, at::ScalarType dtype);

// Whether some values of the tensor would be refused. Only a kernel can then convert it.
bool may_refuse_init(const Tensor& init, Computation computation, at::ScalarType dtype);

Tensor convert_init(const Tensor& init, Computation computation, at::ScalarType dtype);

}  // namespace evox_ops::ops
