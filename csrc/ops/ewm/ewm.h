// What ewm's operators and derivatives share.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/ewm/kernels.h"
#include "ops/base/formula.h"

namespace evox_ops::ops {

inline constexpr Name kEwm = "ewm";

// The checked options of a call of _ewm.
struct EwmRequest {
  Term term;
  double alpha;
  int64_t dim;  // not negative
  c10::SymInt min_count;
  at::ScalarType dtype;  // of the result

  static EwmRequest of(const Tensor& input,
                       Name term,
                       double alpha,
                       int64_t dim,
                       c10::SymInt min_count,
                       at::ScalarType dtype);
  static EwmRequest of(const Call& call);

  EwmRequest permuted(at::IntArrayRef order) const;
  // What the kernel reads in place of the input.
  Tensor as_scanned(const Tensor& input) const;

  // By the kernel, and through the dispatcher.
  Tensor compute(const Tensor& input) const;
  Tensor call(const Tensor& input) const;
  // For lines that go on from parts with these summaries, which are contiguous.
  Tensor compute_after(const Tensor& earlier, const Tensor& input) const;
  // From other operators, for any tensors.
  Tensor call_gradient(const Tensor& input, const Tensor& grad) const;
  // Of a mean, var or std, for plain tensors of the result's dtype that are not empty. It is
  // undefined if the kernels decline.
  Tensor compute_gradient(const Tensor& input, const Tensor& grad) const;
};

// The tensors are contiguous, and not empty. `out` may be undefined.
EwmCall scan_of(
    const Ewm& ewm, at::TensorList inputs, int64_t dim, bool reverse, const Tensor& out);

// Calls _ewm_carry, whose transpose is itself in the other direction.
Tensor call_carry(const Tensor& values, const Tensor& factors, int64_t dim, bool reverse);

extern const Formula kEwmFormula;
extern const Formula kCarryFormula;

}  // namespace evox_ops::ops
