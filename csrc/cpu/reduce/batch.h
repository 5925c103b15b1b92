// Folds a few vectors into one state, for the loops along rows and across columns. Each file that
// includes this has a copy of its own, for its instruction set.
#pragma once

#include "cpu/base/intrinsics.h"
#include "cpu/base/merge.h"
#include "cpu/base/spread.h"
#include "cpu/reduce/loops.h"

namespace evox_ops::cpu {
namespace {  // NOLINT(*-namespaces): see above

template <class R, class V>
using State = typename R::template State<V>;

// The accumulator's type, for elements that are stored as this one.
template <class Stored>
using Widened =
    std::conditional_t<kIs16BitFloat<Stored>,
                       float,
                       std::conditional_t<std::is_same_v<Stored, RealInt64>, double, Stored>>;

// Joins the state of some elements with that of later ones.
template <class R, class S>
EVOX_INLINE S append(S state, S later) {
  if constexpr (R::kIndexed) {
    return R::append(state, later);
  } else {
    return R::combine(state, later);
  }
}

// The state of kCount vectors that lie `step` elements apart and whose positions rise from
// `position` by kRise. Batches do not depend on each other, so the processor overlaps them.
template <class R, class V, int kCount, int kRise, class Stored>
EVOX_INLINE State<R, V> fold_batch(const Stored* data, int64_t step, int64_t position) {
  using Index = Element<Signed<V>>;
  State<R, V> state = R::lift(load_widened<V>(data), Signed<V>{});
  if constexpr (std::is_same_v<R, reducers::LogSumExp> && kCount > 1) {
    // Finding the largest first spares each element the rescaling of a sum.
#pragma GCC unroll 8
    for (int i = 1; i < kCount; ++i) {
      state.value = larger(state.value, load<V>(data + i * step));
    }
    state.extra = R::power(load<V>(data), state.value);
#pragma GCC unroll 8
    for (int i = 1; i < kCount; ++i) {
      state.extra += R::power(load<V>(data + i * step), state.value);
    }
  } else if constexpr (std::is_same_v<R, reducers::CountedVariance> && kCount > 1) {
    state = spread_of_numbers<V>(data, step, kCount);
  } else if constexpr (std::is_same_v<R, reducers::CountedAverage>) {
#pragma GCC unroll 8
    for (int i = 1; i < kCount; ++i) {
      state = R::absorb(state, load_widened<V>(data + i * step));
    }
  } else if constexpr (!R::kIndexed && kCount > 2) {
    // A tree's operations wait less for one another than a chain's.
    constexpr int kHalf = kCount / 2;
    state =
        R::combine(fold_batch<R, V, kHalf, kRise>(data, step, position),
                   fold_batch<R, V, kCount - kHalf, kRise>(data + kHalf * step, step, position));
  } else {
#pragma GCC unroll 8
    for (int i = 1; i < kCount; ++i) {
      state = append<R>(state, R::lift(load_widened<V>(data + i * step),
                                       splat<Signed<V>>(static_cast<Index>(int64_t{i} * kRise))));
    }
  }
  if constexpr (R::kIndexed) {
    state.extra += static_cast<Index>(position);
  }
  return state;
}

// Turns positions within the leaf into indices.
template <class R, class S>
EVOX_INLINE S locate(S state, const Leaf& leaf) {
  if constexpr (R::kIndexed) {
    using Index = Element<decltype(state.extra)>;
    state.extra =
        state.extra * static_cast<Index>(leaf.index_step) + static_cast<Index>(leaf.first_index);
  }
  return state;
}

// These go over a batch twice, and then pay once for a costly `combine`.
template <class R>
constexpr bool kFoldsWholeBatches =
    std::is_same_v<R, reducers::LogSumExp> || std::is_same_v<R, reducers::CountedVariance>;

}  // namespace
}  // namespace evox_ops::cpu
