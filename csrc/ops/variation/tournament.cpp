// tournament.

#include <c10/util/accumulate.h>

#include <algorithm>
#include <string>
#include <vector>

#include "core/variation/kernels.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/random/seeds.h"
#include "ops/variation/request.h"

namespace evox_ops::ops {
namespace {

constexpr Name kTournament = "tournament";

// Returns the result's shape.
at::SymDimVector check_tournament(at::TensorList keys, const c10::SymInt& count, int64_t size) {
  check_keys(kTournament, keys);
  EVOX_CHECK(ValueError, keys[0].dim() > 0, kTournament, "keys[0] is 0-d, expected [..., n]");
  EVOX_CHECK_SYM(count.sym_ge(0), kTournament, "count is ", count, ", expected 0 or more");
  EVOX_CHECK(ValueError, size >= 1 && size <= INT32_MAX, kTournament, "size is ", size,
             ", expected 1 to 2^31 - 1");
  EVOX_CHECK_SYM(keys[0].sym_size(-1).sym_gt(0) | count.sym_eq(0), kTournament,
                 "keys[0] has shape ", keys[0].sym_sizes(), ", expected at least one row to draw");
  at::SymDimVector shape(keys[0].sym_sizes());
  shape.back() = count;
  check_fits_memory(kTournament, shape, at::kLong);
  return shape;
}

Tensor places_by(at::TensorList keys) {
  static const auto kLexsort = find_operator<Tensor(at::TensorList, int64_t)>("_lexsort");
  return kLexsort.call({kLexsort.call(keys, -1)}, -1);
}

// One key with the order and the ties of these. Rows that tie have the same sum of their places,
// when the tie is broken one way and then the other.
Tensor as_one_key(at::TensorList keys) {
  const Tensor places = places_by(keys);
  std::vector<Tensor> against = keys.vec();
  against.insert(against.begin(), places.neg());
  return places.add(places_by(against));
}

void play(const Tensor& winners,
          at::TensorList keys,
          const void* seeds,
          int64_t seed_count,
          int64_t size,
          bool ties_by_row) {
  if (keys.size() > kMaxTournamentKeys) {
    play(winners, {as_one_key(keys)}, seeds, seed_count, size, ties_by_row);
    return;
  }
  const at::IntArrayRef batch = winners.sizes().slice(0, winners.dim() - 1);
  c10::SmallVector<Tensor, 4> views;
  c10::SmallVector<Input, 4> inputs;
  std::for_each(keys.rbegin(), keys.rend(), [&](const Tensor& key) {
    inputs.push_back(as_input(views.emplace_back(as_sets(key, batch, 1)), 2));
  });
  const int64_t sets = c10::multiply_integers(batch);
  OnDevice<VariationKernels>(kTournament, winners.device())
      ->tournament({{sets, static_cast<const uint64_t*>(seeds), sets / seed_count},
                    keys[0].size(-1),
                    winners.size(-1),
                    size,
                    {inputs.data(), inputs.size()},
                    ties_by_row,
                    winners.mutable_data_ptr<int64_t>()});
}

Tensor tournament_by_kernel(const Tensor& seeds,
                            at::TensorList keys,
                            c10::SymInt count,  // NOLINT(*-value-param): as the dispatcher wants it
                            int64_t size,
                            bool ties_by_row) {
  const at::SymDimVector shape = check_tournament(keys, count, size);
  check_seeds(kTournament, seeds, c10::SymIntArrayRef(shape).slice(0, shape.size() - 1),
              keys[0].device());
  Tensor winners = allocate_result(kTournament, shape, seeds.options());
  if (needs_values(winners)) {
    play(winners, keys, seeds.contiguous().const_data_ptr(), seeds.numel(), size, ties_by_row);
  }
  return winners;
}

std::vector<Tensor> list_of_keys(const c10::IValue& keys) {
  return keys.isTensor() ? unstack_keys(kTournament, keys.toTensor()) : keys.toTensorVector();
}

template <bool kTiesByRow>
void boxed_tournament(const c10::OperatorHandle& /*op*/, Stack* stack) {
  static const auto kPrivate = find_operator<decltype(tournament_by_kernel)>("_tournament");
  constexpr size_t kArguments = 4;
  const auto given = torch::jit::last(*stack, kArguments);
  const std::vector<Tensor> keys = list_of_keys(given[0]);
  const int64_t size = given[2].toInt();
  const auto generator = given[3].toOptional<at::Generator>();
  const at::SymDimVector shape = check_tournament(keys, given[1].toSymInt(), size);
  check_generator(kTournament, generator, keys[0].device());
  Tensor winners;
  if (is_unwatched(given)) {
    const uint64_t seed = draw_plain_seed(generator);
    winners = allocate_result(kTournament, shape, at::kLong);
    if (needs_values(winners)) {
      play(winners, keys, &seed, 1, size, kTiesByRow);
    }
  } else {
    winners =
        kPrivate.call(draw_seed(generator, keys[0].device()), keys, shape.back(), size, kTiesByRow);
  }
  torch::jit::drop(*stack, kArguments);
  stack->emplace_back(std::move(winners));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  const std::string rest = " keys, SymInt count, int size=2, Generator? generator=None) -> Tensor";
  for (const char* start : {"tournament(Tensor[]", "tournament.stacked(Tensor"}) {
    Operator(library, start + rest, Operator::Purity::kRandom)
        .respelled_by<boxed_tournament<true>>();
  }
  // For the patch. As in EvoX, the entrant that was drawn first wins a tie.
  Operator(library, "_fair_tournament(Tensor[]" + rest, Operator::Purity::kRandom)
      .respelled_by<boxed_tournament<false>>();
  Operator(library,
           "_tournament(Tensor seeds, Tensor[] keys, SymInt count, int size, bool ties_by_row) -> "
           "Tensor")
      .kernel(TORCH_FN(tournament_by_kernel))
      .refusing_derivative();
}

}  // namespace evox_ops::ops
