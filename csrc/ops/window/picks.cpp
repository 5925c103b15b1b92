// The derivatives of windows that pick an element.

#include "ops/window/window.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/cat.h>

#include "ops/base/pick_sums.h"
#include "ops/base/promotion.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

// A longer chain of additions would cost float32 more than a few units of rounding.
constexpr int64_t kLongestFloatChain = 64;

// Tensor::flatten has no rule in the vmap that torch.autograd.functional uses.
Tensor flat(const Tensor& tensor) {
  return tensor.reshape_symint({tensor.sym_numel()});
}

}  // namespace

Tensor take_picks(const Tensor& elements, const Tensor& picks) {
  // Under autocast, `cat` refuses the 16-bit float that autocast does not use.
  const Tensor wide = widened(elements);
  const Tensor slots = at::cat({wide.new_zeros({1}), flat(wide)}).to(elements.scalar_type());
  return slots.gather(0, flat(picks).add(1)).view_as(picks);
}

at::ScalarType dtype_of_chains(const Tensor& grad, const WindowShape& shape) {
  return shape.shares_elements_among_at_most(kLongestFloatChain)
             ? at::toOpMathType(grad.scalar_type())
             : running_sum_dtype(grad);
}

Tensor pass_to_picks(const Tensor& grad,
                     const Tensor& picks,
                     const WindowShape& shape,
                     const SecondPicks& second) {
  const at::SymDimVector sizes = shape.sizes();
  c10::SymInt items = 1;
  for (auto dim = shape.dims().begin(); dim != shape.dims().end() && dim->is_identity(); ++dim) {
    items *= dim->size;
  }
  return sum_by_pick(flat(grad).unsqueeze(1), flat(picks), c10::multiply_integers(sizes),
                     dtype_of_chains(grad, shape), items, second)
      .view_symint(sizes)
      .to(grad.dtype());
}

}  // namespace evox_ops::ops
