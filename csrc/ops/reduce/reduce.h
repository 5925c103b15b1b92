// What the reduce family's operators and derivatives share.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/reducers/reducers.h"
#include "ops/base/checks.h"
#include "ops/base/formula.h"

namespace evox_ops::ops {

// Any name that _reduce takes.
Reduction parse_reduction(Name function);

// Calls _reduce. `dims` ascend, and stay in the result with size 1.
Tensor call_reduce(const Tensor& input,
                   Reduction reduction,
                   at::IntArrayRef dims,
                   double correction = 1,
                   bool skip_nan = false);

// The gradient of a tensor of this shape that was broadcast. Torch's own sum would depend on the
// thread count, and in some layouts adds in one chain.
Tensor sum_to_shape(Tensor grad, c10::SymIntArrayRef shape);

double check_correction(Name op, const at::Scalar& correction);

// The quantile that a function asks for. Only "quantile" takes a `q`, and it must have one.
double check_q(Name op, Name function, bool is_quantile, const std::optional<at::Scalar>& q);

// The values, and 0 where the mask is true, whatever they are there. The two broadcast.
Tensor zero_where(const Tensor& mask, const Tensor& values);

// The values, and 0 where `input` is NaN. They broadcast to it.
Tensor only_for_numbers(const Tensor& input, const Tensor& values);

Tensor scatter_into_zeros(c10::SymIntArrayRef shape,
                          int64_t dim,
                          const Tensor& indices,
                          const Tensor& values);

// Removes the reduced dims, in ascending order, from a result of call_reduce.
Tensor drop_dims(Tensor result, at::IntArrayRef dims);

// For a call of _reduce, whose options may end with one more: keepdim.
extern const Formula kReduceFormula;
extern const Formula kQuantileFormula;
// For a call of nanmin or nanmax.
extern const Formula kNanExtremeFormula;

}  // namespace evox_ops::ops
