// dominance_sum.

#include <optional>

#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/search/request.h"

namespace evox_ops::ops {
namespace {

constexpr Name kDominance = "dominance_sum";

using Weight = std::optional<Tensor>;

// Returns the result's shape.
at::SymDimVector check_dominance(const Tensor& x, const Tensor& y, const Weight& weight) {
  at::SymDimVector shape = check_search(kDominance, x, "y", y);
  if (weight) {
    check_tensor(kDominance, {"weight"}, *weight);
    EVOX_CHECK(Error, weight->device() == x.device(), kDominance, "weight is on device ",
               weight->device(), ", expected ", x.device(), " like x");
    const c10::SymIntArrayRef sizes = weight->sym_sizes();
    EVOX_CHECK_SYM(sizes.empty() ? c10::SymBool(false) : sizes.back().sym_eq(y.sym_size(-2)),
                   kDominance, "weight has shape ", sizes, ", expected [..., ", y.sym_size(-2),
                   "] like the rows of y");
    broadcast_with(kDominance, {"the batch of weight"}, sizes.slice(0, sizes.size() - 1), shape);
  }
  shape.push_back(x.sym_size(-2));
  check_fits_memory(kDominance, shape, at::kLong);
  return shape;
}

at::ScalarType sum_dtype(const Weight& weight) {
  return weight && weight->is_floating_point() ? weight->scalar_type() : at::kLong;
}

// The narrowest of the kernels' dtypes that holds every value of `dtype`.
at::ScalarType exact_dtype(at::ScalarType dtype) {
  if (dtype == at::kLong || dtype == at::kDouble) {
    return dtype;
  }
  return dtype == at::kInt ? at::kDouble : at::kFloat;
}

Tensor dominance_by_kernel(const Tensor& x, const Tensor& y, const Weight& weight) {
  const at::SymDimVector shape = check_dominance(x, y, weight);
  const at::ScalarType weight_dtype =
      x.is_meta() ? sum_dtype(weight) : exact_dtype(sum_dtype(weight));
  const Tensor sums = allocate_result(kDominance, shape, x.options().dtype(weight_dtype));
  if (needs_values(sums)) {
    // Promotion may round, as it does in `y <= x`.
    const at::ScalarType common = c10::promoteTypes(x.scalar_type(), y.scalar_type());
    const PreparedSearch search(convert_once(x, common), convert_once(y, common),
                                c10::SymIntArrayRef(shape).slice(0, shape.size() - 1),
                                exact_dtype(common));
    const Tensor weights = weight ? convert_once(*weight, weight_dtype) : Tensor();
    OnDevice<SearchKernels>(kDominance, x.device())
        ->dominance_sum(search.call(),
                        weight ? std::optional(as_input(weights, shape.size())) : std::nullopt,
                        as_output(sums));
  }
  return sums.to(sum_dtype(weight));
}

Tensor dominance_by_composite(const Tensor& x, const Tensor& y, const Weight& weight) {
  static const auto kPrivate = find_operator<decltype(dominance_by_kernel)>("_dominance_sum");
  check_dominance(x, y, weight);
  return kPrivate.call(x, y, weight);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library, "dominance_sum(Tensor x, Tensor y, Tensor? weight=None) -> Tensor")
      .composite(TORCH_FN(dominance_by_composite))
      .kernel(TORCH_FN(dominance_by_kernel))
      .batched_by_composite();
  Operator(library, "_dominance_sum(Tensor x, Tensor y, Tensor? weight) -> Tensor")
      .kernel(TORCH_FN(dominance_by_kernel))
      .without_derivative();
}

}  // namespace evox_ops::ops
