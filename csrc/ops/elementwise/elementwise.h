// What the elementwise family's operators and derivatives share.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include "core/elementwise/kernels.h"
#include "ops/base/checks.h"
#include "ops/base/formula.h"

namespace evox_ops::ops {

// Tensors and numbers. The first is a tensor.
using Operands = c10::ArrayRef<c10::IValue>;

// Whether a selection takes in its operand at `index`, from 1 on, by a maximum or by a minimum.
constexpr Selection step_of(Selection selection, size_t index) {
  if (selection != Selection::kClamp) {
    return selection;
  }
  return index == 1 ? Selection::kMaximum : Selection::kMinimum;
}

// `a` where the mask holds or `x` is NaN, and `b` elsewhere.
Tensor where_or_nan(
    const Tensor& mask, const Tensor& x, const Tensor& a, const Tensor& b, bool is_strided = false);

// Where a maximum or minimum of `a` and `b` picks `a`.
Tensor holds(Selection selection, const Tensor& a, const Tensor& b);

// `switch`, through the dispatcher.
Tensor call_switch(const Tensor& label, at::TensorList values);

// The result of the commonest kind of call, or else an undefined tensor.
Tensor select_if_rows(Selection selection, Operands operands);

inline bool is_label(const Call& /*call*/, size_t index) {
  return index == 0;
}

// For a call of the promoted operands, whose one option is the Selection.
extern const Formula kSelectionFormula;
// For a call of the label and then the promoted values.
extern const Formula kSwitchFormula;

// A new tensor, whose dims are ordered in memory like those of the first input that orders them.
Tensor allocate_like(Name op, at::IntArrayRef sizes, at::TensorOptions options, Inputs inputs);

}  // namespace evox_ops::ops
