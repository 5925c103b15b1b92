// non_dominate_rank and crowding_distance.

#include <c10/core/DefaultDtype.h>

#include <optional>

#include "core/pareto/kernels.h"
#include "ops/base/checks.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

constexpr Name kRank = "non_dominate_rank";
constexpr Name kCrowding = "crowding_distance";

// A value for each point.
using PerPoint = std::optional<Tensor>;

// [..., n] for costs of shape [..., n, m].
c10::SymIntArrayRef result_shape(const Tensor& costs) {
  return costs.sym_sizes().slice(0, costs.dim() - 1);
}

void check_costs(Name op, Name name, const Tensor& costs) {
  check_tensor(op, {name}, costs);
  EVOX_CHECK(ValueError, costs.dim() >= 2, op, name, " has shape ", costs.sym_sizes(),
             ", expected [..., points, objectives]");
  const int64_t points = costs.sym_size(-2).maybe_as_int().value_or(0);
  EVOX_CHECK(ValueError, points <= INT32_MAX, op, name, " has ", points,
             " points in a set, expected under 2^31");
}

void check_rank(const Tensor& x, const PerPoint& cv) {
  check_costs(kRank, "x", x);
  if (cv) {
    check_like(kRank, {"cv"}, *cv, {"the rows of x"}, result_shape(x), x.device());
  }
}

void check_crowding(const Tensor& costs, const PerPoint& mask) {
  check_costs(kCrowding, "costs", costs);
  if (mask) {
    check_like(kCrowding, {"mask"}, *mask, {"the rows of costs"}, result_shape(costs),
               costs.device());
    check_dtype(kCrowding, {"mask"}, *mask, at::kBool);
  }
}

at::TensorOptions distance_options(const Tensor& costs) {
  return costs.is_floating_point() ? costs.options()
                                   : costs.options().dtype(c10::get_default_dtype());
}

// Allocates a result with an element for each point, and has `run` fill it.
template <class Run>
Tensor for_each_point(Name op, const Tensor& costs, at::TensorOptions options, const Run& run) {
  Tensor out = allocate_result(op, result_shape(costs), options);
  if (needs_values(out)) {
    const int64_t points = costs.size(-2);
    const int64_t sets = out.numel() / points;
    // The kernels visit every cost. Storing those that are repeated fails at once if there are more
    // than could ever be visited.
    const bool has_repeats = costs.nbytes() > costs.storage().nbytes();
    const Tensor stacked =
        (has_repeats ? costs.contiguous() : costs).reshape({sets, points, costs.size(-1)});
    run(OnDevice<ParetoKernels>(op, out.device()),
        ParetoCall{sets, points, costs.size(-1), as_input(stacked), as_output(out)});
  }
  return out;
}

Tensor rank_by_kernel(const Tensor& x, const PerPoint& cv, bool nan_last) {
  check_rank(x, cv);
  const auto run = [&](const OnDevice<ParetoKernels>& kernels, const ParetoCall& call) {
    const Tensor stacked = cv ? cv->reshape({call.sets, call.points}) : Tensor();
    kernels->rank(call, {cv ? std::optional(as_input(stacked)) : std::nullopt, nan_last});
  };
  return for_each_point(kRank, x, x.options().dtype(at::kInt), run);
}

Tensor rank_by_composite(const Tensor& x, const PerPoint& cv, bool nan_last) {
  static const auto kPrivate = find_operator<decltype(rank_by_kernel)>("_non_dominate_rank");
  check_rank(x, cv);
  return kPrivate.call(x, cv, nan_last);
}

// Whether each point has rank 0, which is quicker to find than all ranks.
Tensor first_front(const Tensor& x) {
  check_costs(kRank, "x", x);
  const auto run = [](const OnDevice<ParetoKernels>& kernels, const ParetoCall& call) {
    kernels->rank(call, {std::nullopt, /*nan_last=*/true, /*wants_first_front=*/true});
  };
  const Tensor rank = for_each_point(kRank, x, x.options().dtype(at::kInt), run);
  return rank.is_meta() ? allocate_result(kRank, result_shape(x), x.options().dtype(at::kBool))
                        : rank.logical_not();
}

Tensor crowding_by_kernel(const Tensor& costs, const PerPoint& mask) {
  check_crowding(costs, mask);
  const auto run = [&](const OnDevice<ParetoKernels>& kernels, const ParetoCall& call) {
    const Tensor stacked = mask ? mask->reshape({call.sets, call.points}) : Tensor();
    kernels->crowding(call, mask ? as_input(stacked) : as_constant(true, at::kBool, 2));
  };
  return for_each_point(kCrowding, costs, distance_options(costs), run);
}

Tensor crowding_by_composite(const Tensor& costs, const PerPoint& mask) {
  static const auto kPrivate = find_operator<decltype(crowding_by_kernel)>("_crowding_distance");
  check_crowding(costs, mask);
  return kPrivate.call(costs, mask);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  const std::string rank_arguments = "(Tensor x, Tensor? cv=None, bool nan_last=True) -> Tensor";
  Operator(library, "non_dominate_rank" + rank_arguments)
      .composite(TORCH_FN(rank_by_composite))
      .kernel(TORCH_FN(rank_by_kernel))
      .batched_by_composite();
  Operator(library, "_non_dominate_rank" + rank_arguments)
      .kernel(TORCH_FN(rank_by_kernel))
      .without_derivative();
  Operator(library, "_first_front(Tensor x) -> Tensor")
      .kernel(TORCH_FN(first_front))
      .without_derivative();

  Operator(library, "crowding_distance(Tensor costs, Tensor? mask=None) -> Tensor")
      .composite(TORCH_FN(crowding_by_composite))
      .kernel(TORCH_FN(crowding_by_kernel))
      .batched_by_composite();
  Operator(library, "_crowding_distance(Tensor costs, Tensor? mask) -> Tensor")
      .kernel(TORCH_FN(crowding_by_kernel))
      .without_derivative();
}

}  // namespace evox_ops::ops
