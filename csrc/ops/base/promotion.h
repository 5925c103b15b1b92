// Torch's type promotion, with numbers and 0-d tensors that saturate instead of wrapping.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include "core/base/operands.h"
#include "ops/base/checks.h"

namespace evox_ops::ops {

// One of the five integer dtypes that operators take.
bool is_integer(at::ScalarType dtype);

// The lowest and highest values of bool, or of an integer dtype but uint64.
Bounds range_of(at::ScalarType dtype);

// These convert to an integer dtype or bool by truncating, and then taking the nearest value in its
// range; NaN must not occur. A floating-point dtype rounds to nearest, or to an infinity.
at::Scalar saturate(const at::Scalar& number, at::ScalarType dtype);
Tensor saturate(const Tensor& tensor, at::ScalarType dtype);

// Makes a bool tensor's bytes 0 or 1, and leaves any other as it is. Composites start with it,
// since torch's `where` copies the bytes, and compiled code computes with them.
Tensor with_plain_bools(const Tensor& tensor);

// The dtype for a running sum of the tensor's elements, which in float32 stalls at 2^24 terms, and
// in bfloat16 at 256. Other devices than the CPU and CUDA may lack float64.
at::ScalarType running_sum_dtype(const Tensor& tensor);

// A 0-d CPU tensor goes there as a kernel's argument, since CUDA graphs forbid a copy from the
// host. Any other tensor is on that device already.
Tensor on_device(const Tensor& tensor, at::Device device);

// A tensor or a number, which may be symbolic, as a tensor of `options`' dtype. A number is put on
// `options`' device.
Tensor to_tensor(const c10::IValue& operand, at::TensorOptions options);

// A tensor or a number as a kernel's operand in a call of this dtype and rank. Numbers and 0-d CPU
// tensors go by value. `keep_alive` receives a tensor that had to be made.
Input to_input(const c10::IValue& operand, at::ScalarType dtype, size_t rank, Tensor& keep_alive);

}  // namespace evox_ops::ops
