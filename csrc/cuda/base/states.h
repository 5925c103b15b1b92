// What reductions and windows share: reducers' states in registers.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/reducers/reducers.h"
#include "cuda/base/pack.h"

namespace evox_ops::cuda {

// Registers have 32 bits, so narrower integers gain nothing by instances of their own. Selections,
// wrapping arithmetic and bitwise operations all give the same low bits in the wider type.
template <class T>
using Widened = std::conditional_t<sizeof(T) < 4, int32_t, T>;

// Combines the lanes from kFirst on pairwise.
template <class R, int kFirst, int kCount, class State, int kLanes>
EVOX_INLINE State combine_lanes(const Pack<State, kLanes>& states) {
  if constexpr (kCount == 1) {
    return states[kFirst];
  } else {
    return R::combine(combine_lanes<R, kFirst, kCount / 2>(states),
                      combine_lanes<R, kFirst + kCount / 2, kCount - kCount / 2>(states));
  }
}

template <class R, class State, int kLanes>
EVOX_INLINE State combine_all(const Pack<State, kLanes>& states) {
  return combine_lanes<R, 0, kLanes>(states);
}

}  // namespace evox_ops::cuda
