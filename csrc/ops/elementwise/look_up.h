// `switch` among many values, by indexing a stack of them. Selecting value by value, or sending
// each its gradient that way, would take a pass over the result for every one.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "ops/base/checks.h"
#include "ops/base/formula.h"

namespace evox_ops::ops {

// Copying so few elements costs less than handling them as a tensor of their own.
inline constexpr int64_t kMaxTinyElements = 4096;

// clamp(ceil(label), 0, count - 1) as int64, and count - 1 for NaN.
Tensor choices_of(const Tensor& label, const c10::SymInt& count);

// Both take a checked stack on the result's device, and the result's shape.
Tensor look_up_by_composite(const Tensor& label, const Tensor& stack, c10::SymIntArrayRef shape);
Tensor look_up_in_eager(const Tensor& label, const Tensor& stack, c10::SymIntArrayRef shape);

// `_look_up`, through the dispatcher.
Tensor call_look_up(const Tensor& label, const Tensor& stack);

// For a call of the label and the stack.
extern const Formula kLookUpFormula;

// Up to here a pass per value is as fast as indexing a stack, and fuses.
inline constexpr int64_t kMaxUnstackedValues = 8;

// The values of a list that are worth stacking, and the shape that they broadcast to.
struct SmallValues {
  std::vector<bool> members;
  at::SymDimVector shape;
};

// Empty unless there are many, and few others. `shape` is the result's.
std::optional<SmallValues> find_small_values(at::TensorList values, c10::SymIntArrayRef shape);

// `switch` of a checked list, with a result of this shape, dtype and device.
Tensor look_up_in_list(const Tensor& label,
                       at::TensorList values,
                       const SmallValues& small,
                       c10::SymIntArrayRef shape,
                       at::TensorOptions options);

}  // namespace evox_ops::ops
