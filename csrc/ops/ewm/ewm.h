// What ewm's operators and derivatives share.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/ewm/kernels.h"
#include "ops/base/formula.h"

namespace evox_ops::ops {

// The checked options of a call of _ewm.
struct EwmRequest {
  Term term;
  double alpha;
  int64_t dim;  // not negative
  c10::SymInt min_count;
  at::ScalarType dtype;  // of the result

  static EwmRequest of(const Call& call);

  EwmRequest permuted(at::IntArrayRef order) const;
  // By the kernel, and through the dispatcher.
  Tensor compute(const Tensor& input) const;
  Tensor call(const Tensor& input) const;
  // Of a mean, var or std, for plain tensors of the result's dtype that are not empty. It is
  // undefined if the kernels decline.
  Tensor compute_gradient(const Tensor& input, const Tensor& grad) const;
};

// Calls _ewm_carry, whose transpose is itself in the other direction.
Tensor call_carry(const Tensor& values, const Tensor& factors, int64_t dim, bool reverse);

extern const Formula kEwmFormula;
extern const Formula kCarryFormula;

}  // namespace evox_ops::ops
