// Recognises the call that an optimiser makes at every step: a dense CPU tensor, with operands of
// its dtype that are like it, like one of its rows, or single. Such a call is valid, and its result
// is like the tensor. On a small population, broadcasting and promoting to find that out would take
// longer than the kernel.

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "ops/base/promotion.h"
#include "ops/base/tensors.h"
#include "ops/elementwise/elementwise.h"

namespace evox_ops::ops {
namespace {

bool keeps_dtype(const c10::IValue& number, DType dtype) {
  return number.isInt() ? dtype != DType::kBool : number.isDouble() && is_floating(dtype);
}

bool is_smaller(const c10::IValue& a, const c10::IValue& b) {
  const auto size_of = [](const c10::IValue& operand) -> std::pair<int64_t, int64_t> {
    if (!operand.isTensor()) {
      return {-1, -1};
    }
    return {operand.toTensor().numel(), operand.toTensor().dim()};
  };
  return size_of(a) < size_of(b);
}

// After how many elements of `whole`, in memory order, the operand repeats. 0 if it does not.
int64_t period_of(const Tensor& operand, const Tensor& whole) {
  if (!operand.defined() || !operand.is_cpu() || operand.dtype() != whole.dtype() ||
      operand.dim() > whole.dim()) {
    return 0;
  }
  if (operand.sizes() == whole.sizes() && operand.strides() == whole.strides()) {
    return whole.numel();
  }
  at::IntArrayRef row = operand.sizes();
  while (!row.empty() && row.front() == 1) {
    row = row.slice(1);
  }
  const bool is_row = whole.is_contiguous() && operand.is_contiguous() &&
                      std::equal(row.rbegin(), row.rend(), whole.sizes().rbegin());
  return row.empty() || is_row ? operand.numel() : 0;
}

}  // namespace

Tensor select_if_rows(Selection selection, Operands operands) {
  const Tensor& whole = std::max_element(operands.begin(), operands.end(), is_smaller)->toTensor();
  const std::optional<DType> dtype = whole.defined() ? to_dtype(whole.scalar_type()) : std::nullopt;
  if (!dtype || whole.numel() < 2 || !whole.is_non_overlapping_and_dense()) {
    return {};
  }
  const int64_t count = whole.numel();
  std::array<int64_t, 3> periods{};
  int64_t columns = 1;
  for (size_t i = 0; i < operands.size(); ++i) {
    const int64_t period = operands[i].isTensor()
                               ? period_of(operands[i].toTensor(), whole)
                               : static_cast<int64_t>(keeps_dtype(operands[i], *dtype));
    const bool is_row = period > 1 && period < count;
    if (period == 0 || (is_row && columns > 1 && period != columns)) {
      return {};
    }
    periods.at(i) = period;
    columns = is_row ? period : columns;
  }

  std::array<Input, 3> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].isTensor()) {
      const auto* data = static_cast<const std::byte*>(operands[i].toTensor().const_data_ptr());
      inputs.at(i) = {
          data, *dtype, {periods.at(i) == count ? columns : 0, periods.at(i) > 1 ? 1 : 0}};
    } else {
      const at::Scalar number = saturate(operands[i].toScalar(), whole.scalar_type());
      inputs.at(i) = as_constant(number, whole.scalar_type(), /*rank=*/2);
    }
  }
  Tensor out = allocate_on_cpu(whole.sizes(), whole.scalar_type(), whole.strides());
  ElementwiseKernels::kCpu.select(
      selection, {count / columns, columns}, Inputs(inputs).first(operands.size()),
      {static_cast<std::byte*>(out.mutable_data_ptr()), *dtype, {columns, 1}});
  return out;
}

}  // namespace evox_ops::ops
