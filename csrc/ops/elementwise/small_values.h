// `switch` of a list of many small values, which it stacks and looks up.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "ops/base/checks.h"

namespace evox_ops::ops {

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
