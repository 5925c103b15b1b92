// What `rolling` and its derivatives share.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "core/window/statistic.h"
#include "ops/base/formula.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {

inline constexpr Name kRolling = "rolling";

// A call whose arguments have been checked.
struct RollingRequest {
  Statistic statistic;
  at::DimVector dims;  // ascending
  WindowShape shape;   // of all the input's dims
  c10::SymInt min_count;
  double correction;

  // From the arguments of _rolling. `geometry` has a window, a stride, and a low and a high pad for
  // each of `dims`.
  static RollingRequest of(c10::SymIntArrayRef sizes,
                           Name function,
                           at::IntArrayRef dims,
                           c10::SymIntArrayRef geometry,
                           c10::SymInt min_count,
                           double correction);

  // Of a window, and at most the highest int64.
  c10::SymInt positions() const;
  // Whether a window is known to have no result unless all its positions hold numbers.
  bool needs_whole_windows() const;

  // Calls _rolling, for an input of the same shape.
  Tensor call(const Tensor& input) const;
};

Statistic parse_statistic(Name function);

// For each line along `dims`, the number nearest to 0 between its lowest and its highest. Taking
// that off loses no digit of any element, and spares a spread those of a large mean.
Tensor common_part(const Tensor& x, at::IntArrayRef dims);

extern const Formula kRollingFormula;

}  // namespace evox_ops::ops
