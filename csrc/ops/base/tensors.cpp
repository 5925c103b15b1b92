#include "ops/base/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/OpMathType.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/TracerMode.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>

#include "core/elementwise/kernels.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace evox_ops::ops {
namespace {

// In DType's order.
constexpr std::array kScalarTypes = {at::kBool, at::kByte, at::kChar,     at::kShort, at::kInt,
                                     at::kLong, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};

// Complex elements are only ever copied, so a dtype of their size stands for them.
DType storage_dtype(at::ScalarType dtype) {
  if (const auto own = to_dtype(dtype)) {
    return *own;
  }
  const size_t size = c10::elementSize(dtype);
  if (is_wide_unsigned(dtype)) {
    return size == 8 ? DType::kUInt64 : size == 4 ? DType::kUInt32 : DType::kUInt16;
  }
  return size == 16 ? DType::kBits128 : size == 8 ? DType::kInt64 : DType::kInt32;
}

}  // namespace

std::optional<DType> to_dtype(at::ScalarType dtype) {
  const auto* found = std::find(kScalarTypes.begin(), kScalarTypes.end(), dtype);
  if (found == kScalarTypes.end()) {
    return std::nullopt;
  }
  return static_cast<DType>(found - kScalarTypes.begin());
}

bool is_wide_unsigned(at::ScalarType dtype) {
  return dtype == at::kUInt16 || dtype == at::kUInt32 || dtype == at::kUInt64;
}

bool is_plain_anywhere(const Tensor& tensor) {
  return !at::isTensorSubclassLike(tensor) && !at::tracer::impl::is_dispatch_enabled() &&
         !tensor.is_neg() && !tensor._is_zerotensor() &&
         !(tensor.requires_grad() && c10::GradMode::is_enabled()) &&
         !tensor._fw_grad(/*level=*/0).defined();
}

bool is_plain_cpu(const Tensor& tensor) {
  return tensor.is_cpu() && is_plain_anywhere(tensor);
}

bool is_captured(const Tensor& tensor) {
  return c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FUNCTIONAL) ||
         tensor.key_set().has(c10::DispatchKey::Functionalize);
}

Tensor widened(const Tensor& tensor) {
  return tensor.to(at::toOpMathType(tensor.scalar_type()));
}

Tensor as_fixed(const Tensor& tensor) {
  // In inference mode, torch cannot detach a DTensor that was made outside it.
  return tensor.key_set().has(c10::DispatchKey::Batched) || c10::InferenceMode::is_enabled()
             ? tensor
             : tensor.detach();
}

bool has_plain_values(const Tensor& tensor) {
  return !at::isTensorSubclassLike(tensor) && is_plain_cpu(tensor.detach());
}

bool is_known_free_of_nan(const Tensor& tensor) {
  return has_plain_values(tensor) && !std::isnan(tensor.detach().sum().item<double>());
}

bool is_known_free_of_zeros(const Tensor& tensor) {
  return has_plain_values(tensor) && tensor.count_nonzero().item<int64_t>() == tensor.numel();
}

Tensor without_repeats(const Tensor& tensor) {
  at::DimVector stored(tensor.sizes());
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    stored[dim] = tensor.stride(dim) == 0 ? smaller<int64_t>(stored[dim], 1) : stored[dim];
  }
  return tensor.as_strided(stored, tensor.strides());
}

Input as_input(const Tensor& tensor, size_t rank) {
  Input input{static_cast<const std::byte*>(tensor.const_data_ptr()),
              storage_dtype(tensor.scalar_type()), Dims(rank)};
  std::transform(tensor.sizes().rbegin(), tensor.sizes().rend(), tensor.strides().rbegin(),
                 std::reverse_iterator(input.strides.end()),
                 [](int64_t size, int64_t stride) { return size == 1 ? 0 : stride; });
  return input;
}

Input as_input(const Tensor& tensor) {
  return as_input(tensor, tensor.dim());
}

Input as_constant(const at::Scalar& value, at::ScalarType dtype, size_t rank) {
  Input input{nullptr, storage_dtype(dtype), Dims(rank)};
  visit_dtype(input.dtype, [&]<class T>() {
    if constexpr (std::is_integral_v<T>) {
      store(&input.constant, static_cast<T>(value.toLong()));
    } else {
      store(&input.constant,
            value.isFloatingPoint() ? convert<T>(value.toDouble()) : convert<T>(value.toLong()));
    }
  });
  return input;
}

Output as_output(const Tensor& tensor) {
  if (!tensor.defined()) {
    return {};
  }
  return {static_cast<std::byte*>(tensor.mutable_data_ptr()), storage_dtype(tensor.scalar_type()),
          Dims(tensor.strides())};
}

Tensor allocate(Name op,
                at::IntArrayRef sizes,
                at::TensorOptions options,
                at::OptionalIntArrayRef strides) {
  const at::ScalarType dtype = options.dtype().toScalarType();
  check_fits_memory(op, c10::fromIntArrayRefKnownNonNegative(sizes), dtype);
  if (options.device().is_cpu()) {
    return allocate_on_cpu(sizes, dtype, strides);
  }
  return strides ? at::empty_strided(sizes, *strides, options) : at::empty(sizes, options);
}

Tensor allocate_result(Name op, c10::SymIntArrayRef sizes, at::TensorOptions options) {
  if (!options.device().is_meta()) {
    return allocate(op, C10_AS_INTARRAYREF_SLOW(sizes), options);
  }
  check_fits_memory(op, sizes, options.dtype().toScalarType());
  return at::empty_symint(sizes, options);
}

Tensor allocate_on_cpu(at::IntArrayRef sizes,
                       at::ScalarType dtype,
                       at::OptionalIntArrayRef strides) {
  // Torch's own kernels skip the dispatcher in the same way.
  Tensor tensor(strides ? at::detail::empty_strided_cpu(sizes, *strides, dtype)
                        : at::detail::empty_cpu(sizes, dtype));
  request_huge_pages(tensor.mutable_data_ptr(), static_cast<int64_t>(tensor.nbytes()));
  return tensor;
}

void copy_into(const Tensor& out, const Tensor& tensor) {
  const auto copy = ElementwiseKernels::kCpu.copy;
  if (copy != nullptr && out.is_cpu() && out.numel() > 0) {
    copy(Dims(out.sizes()), as_input(tensor), as_output(out));
  } else {
    out.copy_(tensor);
  }
}

Tensor as_contiguous(const Tensor& tensor) {
  if (tensor.is_contiguous() || !tensor.is_cpu()) {
    return tensor.contiguous();
  }
  Tensor out = allocate_on_cpu(tensor.sizes(), tensor.scalar_type(), std::nullopt);
  copy_into(out, tensor);
  return out;
}

void request_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{1} << 21U;
  auto space = static_cast<size_t>(bytes);
  if (space >= 2 * kHugePage && std::align(kHugePage, kHugePage, data, space) != nullptr) {
    // Only advice, so a refusal is harmless.
    madvise(data, space / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace evox_ops::ops
