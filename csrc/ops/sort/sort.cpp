// lexsort.

#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <vector>

#include "core/sort/kernels.h"
#include "ops/base/checks.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

constexpr Name kOp = "lexsort";

// Returns the non-negative dim.
int64_t check_lexsort(at::TensorList keys, int64_t dim) {
  check_keys(kOp, keys);
  return wrap_dim(kOp, dim, keys[0].dim());
}

Tensor lexsort_by_kernel(at::TensorList keys, int64_t dim) {
  dim = check_lexsort(keys, dim);
  Tensor order = allocate_result(kOp, keys[0].sym_sizes(), keys[0].options().dtype(at::kLong));
  if (order.dim() == 0) {
    order.zero_();
  } else if (needs_values(order)) {
    std::vector<Input> inputs(keys.size());
    std::transform(keys.rbegin(), keys.rend(), inputs.begin(),
                   [](const Tensor& key) { return as_input(key); });
    OnDevice<SortKernels>(kOp, order.device())
        ->lexsort(Dims(order.sizes()), dim, inputs, as_output(order));
  }
  return order;
}

// The vmap rule of _lexsort can then count on a dim that is there.
Tensor lexsort_by_composite(at::TensorList keys, int64_t dim) {
  static const auto kLexsort = find_operator<decltype(lexsort_by_kernel)>("_lexsort");
  dim = check_lexsort(keys, dim);
  return keys[0].dim() == 0 ? at::zeros_like(keys[0], at::kLong) : kLexsort.call(keys, dim);
}

Tensor lexsort_in_stack(const Tensor& keys, int64_t dim) {
  static const auto kOfList = find_operator<decltype(lexsort_by_kernel)>("lexsort");
  return kOfList.call(unstack_keys(kOp, keys), dim);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library, "lexsort(Tensor[] keys, int dim=-1) -> Tensor")
      .composite(TORCH_FN(lexsort_by_composite))
      .kernel(TORCH_FN(lexsort_by_kernel))
      .batched_by_composite();
  Operator(library, "lexsort.stacked(Tensor keys, int dim=-1) -> Tensor")
      .composite(TORCH_FN(lexsort_in_stack))
      .batched_by_composite();
  Operator(library, "_lexsort(Tensor[] keys, int dim) -> Tensor")
      .kernel(TORCH_FN(lexsort_by_kernel))
      .without_derivative();
}

}  // namespace evox_ops::ops
