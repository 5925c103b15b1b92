// _crowded_selection: NSGA-II's choice of survivors (Deb, Pratap, Agarwal and Meyarivan, 2002), for
// the patch. It only calls other operators, which from Python costs a small population more than
// their work does.

#include <optional>
#include <tuple>

#include "ops/base/registration.h"

namespace evox_ops::ops {
namespace {

// The best fronts, and the last one's least crowded points: their rows of `torch.cat(parts)`, their
// costs, their ranks and their crowding distances.
std::tuple<Tensor, Tensor, Tensor, Tensor> crowded_selection(at::TensorList parts,
                                                             const Tensor& costs,
                                                             c10::SymInt count) {
  constexpr Name kOp = "_crowded_selection";
  using PerPoint = const std::optional<Tensor>&;
  static const auto kRank =
      find_operator<Tensor(const Tensor&, PerPoint, bool)>("non_dominate_rank");
  static const auto kCrowding = find_operator<Tensor(const Tensor&, PerPoint)>("crowding_distance");
  static const auto kSort = find_operator<Tensor(at::TensorList, int64_t)>("lexsort");
  static const auto kTake = find_operator<Tensor(at::TensorList, const Tensor&)>("_take_rows");
  check_tensor(kOp, {"costs"}, costs);
  EVOX_CHECK(ValueError, costs.dim() == 2, kOp, "costs has shape ", costs.sym_sizes(),
             ", expected [points, objectives]");
  EVOX_CHECK_SYM(count.sym_ge(1) & count.sym_le(costs.sym_size(0)), kOp, "count is ", count,
                 ", expected 1 to ", costs.sym_size(0));
  const Tensor rank = kRank.call(costs, std::nullopt, /*nan_last=*/true);
  const Tensor last_rank = kTake.call({rank}, kSort.call({rank}, 0).select_symint(0, count - 1));
  const Tensor crowding = kCrowding.call(costs, rank.eq(last_rank));
  const Tensor chosen = kSort.call({crowding.neg(), rank}, 0).slice_symint(0, 0, count);
  return {kTake.call(parts, chosen), kTake.call({costs}, chosen), kTake.call({rank}, chosen),
          kTake.call({crowding}, chosen)};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library,
           "_crowded_selection(Tensor[] parts, Tensor costs, SymInt count) -> "
           "(Tensor, Tensor, Tensor, Tensor)")
      .composite(TORCH_FN(crowded_selection))
      .batched_by_composite();
}

}  // namespace evox_ops::ops
