// What the window family's operators and derivatives share.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/window/computation.h"
#include "ops/base/checks.h"
#include "ops/base/formula.h"
#include "ops/base/pick_sums.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {

Computation parse_computation(Name computation);

// For kernels. On a small operand, going through _reduce_window would take longer than the fold.
Tensor fold_from_number(const Tensor& operand,
                        const at::Scalar& init,
                        Computation computation,
                        const WindowShape& shape);

// These call the private operators of the same names. `init` has the shape of some leading dims of
// the result, none unless vmap has batched it.
Tensor call_reduce_window(const Tensor& operand,
                          const Tensor& init,
                          Computation computation,
                          const WindowShape& shape);
// The flat index of the element that each window picks, or -1 for the init value.
Tensor call_window_picks(const Tensor& operand,
                         const Tensor& init,
                         Computation computation,
                         const WindowShape& shape);
// Each window's sum of weights * e^(exponents - shift). No exponent in a window exceeds its shift.
Tensor call_window_exp_sums(const Tensor& exponents,
                            const Tensor& weights,
                            const Tensor& shifts,
                            const WindowShape& shape);

// The derivative of each window's product along `tangent`. Here and below, `x` is float32 or
// float64.
Tensor window_product_tangent(const Tensor& x, const Tensor& tangent, const WindowShape& shape);

// The gradient of the sum of each window's product times its `grad`.
Tensor window_product_gradient(const Tensor& x, const Tensor& grad, const WindowShape& shape);

extern const Formula kReduceWindowFormula;
extern const Formula kWindowSelectFormula;
extern const Formula kExpSumsFormula;

// Whether to spell a window out in ATen operators, and that spelling. `init` has the operand's
// dtype.
bool should_unroll(const Tensor& operand,
                   const Tensor& init,
                   Computation computation,
                   const WindowShape& shape);
// `number` is the init, if it was given as one.
Tensor unroll(const Tensor& operand,
              const Tensor& init,
              const std::optional<at::Scalar>& number,
              Computation computation,
              const WindowShape& shape);

// From an init value to the operand's dtype. A float rounds. For an integer, the bitwise
// computations keep the low bits, maxima and minima truncate and saturate, and add and mul refuse
// what it cannot hold. `computation` is the one that the user named, even on bool. This one is for
// a concrete number, and any dtype but uint64.
at::Scalar convert_init(const at::Scalar& init, Computation computation, at::ScalarType dtype);

// Whether some values of the tensor would be refused. Only a kernel can then convert it.
bool may_refuse_init(const Tensor& init, Computation computation, at::ScalarType dtype);

Tensor convert_init(const Tensor& init, Computation computation, at::ScalarType dtype);

// The picked elements, and 0 for none. `picks` are as call_window_picks gives them.
Tensor take_picks(const Tensor& elements, const Tensor& picks);

// The dtype in which to add up, one after another, the gradients of the windows that hold an
// element.
at::ScalarType dtype_of_chains(const Tensor& grad, const WindowShape& shape);

// The transpose of take_picks: for each element, the sum of the gradients of the windows that
// picked it.
Tensor pass_to_picks(const Tensor& grad,
                     const Tensor& picks,
                     const WindowShape& shape,
                     const SecondPicks& second = {});

}  // namespace evox_ops::ops
