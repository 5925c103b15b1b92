// What `rolling` and its derivatives share.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "core/rolling/kernels.h"
#include "ops/base/formula.h"
#include "ops/base/tensors.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {

inline constexpr Name kRolling = "rolling";

// Of a window, and at most the highest int64.
c10::SymInt positions_of(c10::SymIntArrayRef windows);

// From a window, a stride, and a low and a high pad. A symbolic one is checked when the kernel
// runs.
WindowDim checked_dim(Name op, const c10::SymInt& size, c10::SymIntArrayRef row);

// A call whose arguments have been checked.
struct RollingRequest {
  Statistic statistic;
  at::DimVector dims;  // ascending
  WindowShape shape;   // of all the input's dims
  c10::SymInt min_count;
  double correction;
  double q;

  // From the arguments of _rolling. `geometry` has a window, a stride, and a low and a high pad for
  // each of `dims`.
  static RollingRequest of(c10::SymIntArrayRef sizes,
                           Name function,
                           at::IntArrayRef dims,
                           c10::SymIntArrayRef geometry,
                           c10::SymInt min_count,
                           double correction,
                           const std::optional<at::Scalar>& q = std::nullopt);

  // Of a call of a private operator whose first tensor is the input.
  static RollingRequest of(const Call& call);

  RollingRequest with(Statistic other) const;
  // Its indices are flat ones.
  RollingRequest with_every_dim() const;
  RollingRequest permuted(at::IntArrayRef order) const;
  std::vector<c10::SymInt> geometry() const;
  // None unless the function takes one.
  std::optional<at::Scalar> given_q() const;
  // For a concrete min_count.
  Rolling to_rolling() const;

  c10::SymInt positions() const;
  // Whether a window is known to have no result unless all its positions hold numbers.
  bool needs_whole_windows() const;

  // Calls _rolling, for an input of the same shape.
  Tensor call(const Tensor& input) const;
  // The same for a kernel, which need not go through the dispatcher.
  Tensor compute(const Tensor& input) const;
};

// Whether the result has no NaN or -1 for a short window.
bool folds_short_windows(Statistic statistic, const Tensor& input);

// The kernel of _rolling.
Tensor compute_statistic(const Tensor& input, const RollingRequest& request);

// For the kernel of a spread's gradient, from contiguous tensors. An undefined one is no output.
inline Dense<const std::byte> as_dense(const Tensor& tensor) {
  const Input input = as_input(tensor);
  return {input.data, input.dtype};
}
inline Dense<std::byte> as_dense_output(const Tensor& tensor) {
  const Output output = as_output(tensor);
  return {output.data, tensor.defined() ? output.dtype : DType::kFloat32};
}

// The derivatives of var and std. The first two call _rolling_gradient and _rolling_tangent, and
// the others are their kernels.
Tensor spread_gradient(const RollingRequest& request, const Tensor& input, const Tensor& grad);
Tensor spread_tangent(const RollingRequest& request, const Tensor& input, const Tensor& tangent);
Tensor compute_spread_gradient(const RollingRequest& request,
                               const Tensor& input,
                               const Tensor& grad);
Tensor compute_spread_tangent(const RollingRequest& request,
                              const Tensor& input,
                              const Tensor& tangent);

// The derivatives of median, quantile and last.
Tensor order_gradient(const RollingRequest& request, const Tensor& input, const Tensor& grad);
Tensor order_tangent(const RollingRequest& request, const Tensor& input, const Tensor& tangent);

extern const Formula kRollingFormula;

}  // namespace evox_ops::ops
