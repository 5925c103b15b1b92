// From torch's tensors and devices to the back ends' plain descriptions of them.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>

#include "core/base/operands.h"
#include "ops/base/checks.h"

namespace evox_ops::ops {

// Empty for any but the ten dtypes.
std::optional<DType> to_dtype(at::ScalarType dtype);

// uint16, uint32 or uint64, for which torch has few operators.
bool is_wide_unsigned(at::ScalarType dtype);

// Whether only the tensor's values matter, and they are in its memory.
bool is_plain_anywhere(const Tensor& tensor);
bool is_plain_cpu(const Tensor& tensor);

// Whether a graph is being captured: above functionalisation if it needs a derivative, else inside.
// In eager each operator is a pass, where a graph fuses them.
bool is_captured(const Tensor& tensor);

// In float32 or wider.
Tensor widened(const Tensor& tensor);

// `detach`, for a shift or scale that cancels. The older vmap of torch.autograd has no such
// operator, and there its derivative cancels too.
Tensor as_fixed(const Tensor& tensor);

// As is_plain_cpu, but it may have a derivative.
bool has_plain_values(const Tensor& tensor);

// From a sum or a count, which are far faster than torch's comparisons. Only the CPU can look
// without waiting for a device.
bool is_known_free_of_nan(const Tensor& tensor);
bool is_known_free_of_zeros(const Tensor& tensor);

// A view with one element in each dim along which a stride of 0 repeats it.
Tensor without_repeats(const Tensor& tensor);

// The tensor as an operand of a call with `rank` dims, to which it broadcasts.
Input as_input(const Tensor& tensor, size_t rank);
Input as_input(const Tensor& tensor);
// `value` must be within the range of an integer dtype.
Input as_constant(const at::Scalar& value, at::ScalarType dtype, size_t rank);
// No output for an undefined tensor.
Output as_output(const Tensor& tensor);

// A new tensor. Without strides it is contiguous.
Tensor allocate(Name op,
                at::IntArrayRef sizes,
                at::TensorOptions options,
                at::OptionalIntArrayRef strides = std::nullopt);

// A contiguous result. On the meta device its sizes may be symbolic.
Tensor allocate_result(Name op, c10::SymIntArrayRef sizes, at::TensorOptions options);

// Whether a kernel has any of the result to fill in.
inline bool needs_values(const Tensor& result) {
  return !result.is_meta() && result.numel() > 0;
}

// As `allocate`, for sizes that are known to fit.
Tensor allocate_on_cpu(at::IntArrayRef sizes,
                       at::ScalarType dtype,
                       at::OptionalIntArrayRef strides);

// For kernels, whose tensors are plain. On the CPU these beat torch's own, whose loops neither
// transpose nor gather with vectors. `out` is a new tensor of the same shape and dtype.
void copy_into(const Tensor& out, const Tensor& tensor);
Tensor as_contiguous(const Tensor& tensor);

// Page faults cost a large, fresh buffer more than filling it does.
void request_huge_pages(void* data, int64_t bytes);

}  // namespace evox_ops::ops
