// rank.

#include "core/sort/kernels.h"
#include "ops/base/checks.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/reduce/request.h"

namespace evox_ops::ops {
namespace {

constexpr Name kRank = "rank";

// Returns the non-negative dim.
int64_t check_rank(const Tensor& input, int64_t dim) {
  check_tensor(kRank, {"input"}, input, Also::kWideUnsigned);
  return wrap_dim(kRank, dim, input.dim());
}

Tensor rank_by_kernel(const Tensor& input, int64_t dim) {
  dim = check_rank(input, dim);
  const at::ScalarType dtype = place_dtype(input.scalar_type());
  Tensor places = allocate_result(kRank, input.sym_sizes(), input.options().dtype(dtype));
  if (needs_values(places)) {
    const Dims sizes = input.dim() == 0 ? Dims{1} : Dims(places.sizes());
    Output out = as_output(places);
    out.strides = row_major_strides(sizes);
    OnDevice<SortKernels>(kRank, input.device())
        ->rank(sizes, dim, as_input(input, sizes.size()), out);
  }
  return places;
}

// The vmap rule of _rank can then count on a dim that is there.
Tensor rank_by_composite(const Tensor& input, int64_t dim) {
  static const auto kPrivate = find_operator<decltype(rank_by_kernel)>("_rank");
  dim = check_rank(input, dim);
  return input.dim() == 0 ? kPrivate.call(input.unsqueeze(0), 0).squeeze(0)
                          : kPrivate.call(input, dim);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library, "rank(Tensor input, int dim=-1) -> Tensor")
      .composite(TORCH_FN(rank_by_composite))
      .kernel(TORCH_FN(rank_by_kernel))
      .batched_by_composite();
  Operator(library, "_rank(Tensor input, int dim) -> Tensor")
      .kernel(TORCH_FN(rank_by_kernel))
      .without_derivative();
}

}  // namespace evox_ops::ops
