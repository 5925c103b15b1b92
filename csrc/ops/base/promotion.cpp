#include "ops/base/promotion.h"

#include <ATen/native/TypeProperties.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/fill.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/api/include/torch/version.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ops/base/registration.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

// The operands in their common dtype. `ranks` overrides the tensors' own: vmap has added a dim to
// some, and -1 marks a Python number that is passed as a tensor.
std::vector<Tensor> promote(at::TensorList operands, at::IntArrayRef ranks) {
  EVOX_CHECK(ValueError, operands.size() == ranks.size(), "_promote", "ranks has ", ranks.size(),
             " items, expected ", operands.size(), " like operands");
  at::native::ResultTypeState state;
  for (size_t i = 0; i < operands.size(); ++i) {
    at::ScalarType dtype = operands[i].scalar_type();
    if (ranks[i] < 0 && at::isFloatingType(dtype)) {
      dtype = c10::get_default_dtype_as_scalartype();
    } else if (ranks[i] < 0 && at::isComplexType(dtype)) {
      dtype = c10::get_default_complex_dtype().toScalarType();
    }
    at::ScalarType& joint =
        ranks[i] > 0 ? state.dimResult : (ranks[i] == 0 ? state.zeroResult : state.wrappedResult);
    // A dtype or layout that no operator takes is passed on, for the operator to refuse by name.
    if ((!to_dtype(dtype) && !at::isComplexType(dtype)) || operands[i].is_nested() ||
        operands[i].layout() != at::kStrided) {
      return operands.vec();
    }
    check_fits_memory("_promote", operands[i].sym_sizes(), dtype);
    joint = joint == at::ScalarType::Undefined ? dtype : at::promoteTypes(joint, dtype);
  }
  std::vector<Tensor> promoted;
  promoted.reserve(operands.size());
  const at::ScalarType dtype = at::native::result_type(state);
  for (const Tensor& operand : operands) {
    promoted.push_back(dtype == at::kBool ? operand : saturate(with_plain_bools(operand), dtype));
  }
  return promoted;
}

// By way of int64, which torch can clamp. There, a uint64's upper half is negative.
Tensor saturate_to_wide_unsigned(const Tensor& tensor, at::ScalarType dtype) {
  if (dtype != at::kUInt64) {
    const int64_t highest = range_of(dtype).high;
    const bool may_wrap = tensor.scalar_type() == at::kUInt64;
    const Tensor wide = may_wrap ? tensor.to(at::kLong) : saturate(tensor, at::kLong);
    return wide.masked_fill(wide.lt(0), may_wrap ? highest : 0).clamp_max(highest).to(dtype);
  }
  if (!tensor.is_floating_point()) {
    return (tensor.is_signed() ? tensor.clamp_min(0) : tensor).to(dtype);
  }
  const Tensor wide = tensor.to(at::kDouble).clamp_min(0);
  const Tensor wrapped = wide.where(wide.lt(0x1p63), wide.sub(0x1p64));
  const Tensor is_high = wide.ge(0x1p64);
  return wrapped.masked_fill(is_high, -1).to(at::kLong).to(dtype);
}

// The ONNX exporter rounds every float in a graph to float32, and keeps ints whole. So a graph gets
// this float64 as its digits times powers of two, which a compiler folds again.
Tensor from_digits(double number, at::TensorOptions options) {
  constexpr int kDigits = std::numeric_limits<double>::digits;
  constexpr int kMaxShift = -std::numeric_limits<float>::min_exponent;
  int exponent = 0;
  const auto digits = static_cast<int64_t>(std::ldexp(std::frexp(number, &exponent), kDigits));
  Tensor result = at::scalar_tensor(digits, options.dtype(at::kLong)).to(at::kDouble);
  for (exponent -= kDigits; exponent != 0;) {
    const int shift = std::clamp(exponent, -kMaxShift, kMaxShift);
    result = result.mul(at::scalar_tensor(std::ldexp(1.0, shift), options));
    exponent -= shift;
  }
  return result;
}

bool fits_float32(double number) {
  return std::isnan(number) || number == static_cast<float>(number);
}

}  // namespace

bool is_integer(at::ScalarType dtype) {
  return at::isIntegralType(dtype, /*includeBool=*/false) && to_dtype(dtype);
}

Bounds range_of(at::ScalarType dtype) {
  if (dtype == at::kBool) {
    return {0, 1};
  }
  if (dtype == at::kUInt16 || dtype == at::kUInt32) {
    return {0, dtype == at::kUInt16 ? UINT16_MAX : int64_t{UINT32_MAX}};
  }
  return visit_dtype(to_dtype(dtype).value_or(DType::kInt64), []<class T>() {
    using Integer = std::conditional_t<std::is_integral_v<T>, T, int64_t>;
    return Bounds{kLowest<Integer>, kHighest<Integer>};
  });
}

at::Scalar saturate(const at::Scalar& number, at::ScalarType dtype) {
  if (at::isIntegralType(dtype, /*includeBool=*/true)) {
    const auto [lowest, highest] = range_of(dtype);
    if (!number.isFloatingPoint()) {
      return std::clamp(number.toLong(), lowest, highest);
    }
    const double value = std::max(number.toDouble(), static_cast<double>(lowest));
    return value >= static_cast<double>(highest) ? highest : static_cast<int64_t>(value);
  }
  const Input rounded = as_constant(number, dtype, 0);
  return visit_dtype(rounded.dtype,
                     [&]<class T>() { return convert<double>(load<T>(rounded.address())); });
}

Tensor saturate(const Tensor& tensor, at::ScalarType dtype) {
  if (tensor.scalar_type() == dtype) {
    return tensor;
  }
  if (is_wide_unsigned(dtype)) {
    return saturate_to_wide_unsigned(tensor, dtype);
  }
  if (!is_integer(dtype) && dtype != at::kBool) {
    return tensor.to(dtype);
  }
  const Bounds to = range_of(dtype);
  if (tensor.is_floating_point()) {
    // No float64 holds the highest int64.
    const Tensor wide = tensor.to(at::kDouble).clamp_min(static_cast<double>(to.low));
    const Tensor is_high = wide.ge(static_cast<double>(to.high));
    return wide.masked_fill(is_high, 0).to(at::kLong).masked_fill(is_high, to.high).to(dtype);
  }
  const Bounds from = range_of(tensor.scalar_type());
  if (from.low >= to.low && from.high <= to.high) {
    return tensor.to(dtype);
  }
  return tensor.clamp(std::max(from.low, to.low), std::min(from.high, to.high)).to(dtype);
}

Tensor with_plain_bools(const Tensor& tensor) {
  if (tensor.scalar_type() != at::kBool) {
    return tensor;
  }
  // The Inductor of torch 2.11 cannot view a bool as another dtype.
  constexpr bool kCanView = TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 13;
  return (kCanView ? tensor.view(at::kByte) : tensor.to(at::kByte)).ne(0);
}

at::ScalarType running_sum_dtype(const Tensor& tensor) {
  return at::promoteTypes(tensor.scalar_type(),
                          tensor.is_cpu() || tensor.is_cuda() ? at::kDouble : at::kFloat);
}

Tensor on_device(const Tensor& tensor, at::Device device) {
  return tensor.device() == device
             ? tensor
             : at::fill(at::empty({}, tensor.options().device(device)), tensor);
}

Tensor to_tensor(const c10::IValue& operand, at::TensorOptions options) {
  const at::ScalarType dtype = options.dtype().toScalarType();
  if (operand.isTensor()) {
    return saturate(with_plain_bools(operand.toTensor()), dtype);
  }
  const at::Scalar number = operand.toScalar();
  // A Scalar above int64's range does not survive every tracer.
  if (number.isSymbolic() || dtype == at::kUInt64) {
    return saturate(at::scalar_tensor(number, options.dtype(number.type())), dtype);
  }
  const at::Scalar value = saturate(number, dtype);
  const bool needs_digits =
      dtype == at::kDouble && !fits_float32(value.toDouble()) &&
      c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::PROXY);
  return needs_digits ? from_digits(value.toDouble(), options) : at::scalar_tensor(value, options);
}

Input to_input(const c10::IValue& operand, at::ScalarType dtype, size_t rank, Tensor& keep_alive) {
  if (!operand.isTensor()) {
    return as_constant(saturate(operand.toScalar(), dtype), dtype, rank);
  }
  if (operand.toTensor().dim() > 0) {
    return as_input(operand.toTensor(), rank);
  }
  keep_alive = saturate(operand.toTensor(), dtype);
  Input input = as_input(keep_alive, rank);
  if (keep_alive.is_cpu()) {
    memcpy(&input.constant, std::exchange(input.data, nullptr), keep_alive.element_size());
  }
  return input;
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library, "_promote(Tensor[] operands, int[] ranks) -> Tensor[]")
      .composite(TORCH_FN(promote))
      .batched_by_composite();
}

}  // namespace evox_ops::ops
