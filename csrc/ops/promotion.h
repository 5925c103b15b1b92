// Torch's type promotion, with numbers and 0-d tensors that saturate instead of wrapping.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include "core/backend.h"
#include "ops/checks.h"

namespace evox_ops::ops {

// One of the five integer dtypes that operators take.
bool is_integer(at::ScalarType dtype);

// The lowest and highest values of an integer dtype or bool.
Bounds range_of(at::ScalarType dtype);

// The nearest value in an integer dtype's range, or the value as a floating-point dtype rounds it.
at::Scalar saturate(const at::Scalar& number, at::ScalarType dtype);

// A differentiable conversion to a dtype of the same category or a higher one.
Tensor saturate(const Tensor& tensor, at::ScalarType dtype);

// A tensor or a number, which may be symbolic, as a tensor of `options`' dtype. A number is put on
// `options`' device.
Tensor to_tensor(const c10::IValue& operand, at::TensorOptions options);

// A tensor or a number as a kernel's operand in a call of this dtype and rank. Numbers and 0-d CPU
// tensors go by value. `keep_alive` receives a tensor that had to be made.
Input to_input(const c10::IValue& operand, at::ScalarType dtype, size_t rank, Tensor& keep_alive);

}  // namespace evox_ops::ops
