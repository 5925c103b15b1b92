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

// R::combine, as a functor. From sm_80 on, a GPU has a max and a min of float32 for each NaN rule.
// They may differ from R's in the sign of a zero and the bits of a NaN, which are left open.
template <class R>
struct Combine {
  template <class State>
  EVOX_INLINE State operator()(State a, State b) const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<State, reducers::Single<float>>) {
      if constexpr (std::is_same_v<R, reducers::Max>) {
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(a.value) : "f"(b.value));
        return a;
      } else if constexpr (std::is_same_v<R, reducers::Min>) {
        asm("min.NaN.f32 %0, %0, %1;" : "+f"(a.value) : "f"(b.value));
        return a;
      } else if constexpr (std::is_same_v<R, reducers::NanMax>) {
        return {fmaxf(a.value, b.value)};
      } else if constexpr (std::is_same_v<R, reducers::NanMin>) {
        return {fminf(a.value, b.value)};
      } else {
        return R::combine(a, b);
      }
    } else
#endif
    {
      return R::combine(a, b);
    }
  }
};

// Combines the lanes from kFirst on pairwise.
template <int kFirst, int kCount, class State, int kLanes, class Join>
EVOX_INLINE State join_lanes(const Pack<State, kLanes>& states, const Join& join) {
  if constexpr (kCount == 1) {
    return states[kFirst];
  } else {
    return join(join_lanes<kFirst, kCount / 2>(states, join),
                join_lanes<kFirst + kCount / 2, kCount - kCount / 2>(states, join));
  }
}

template <class R, class State, int kLanes>
EVOX_INLINE State combine_all(const Pack<State, kLanes>& states) {
  return join_lanes<0, kLanes>(states, Combine<R>{});
}

// The same in fewer instructions, for lanes whose indices ascend.
template <class R, class State, int kLanes>
EVOX_INLINE State append_all(const Pack<State, kLanes>& states) {
  if constexpr (R::kIndexed) {
    return join_lanes<0, kLanes>(states, [](State a, State b) { return R::append(a, b); });
  } else {
    return combine_all<R>(states);
  }
}

}  // namespace evox_ops::cuda
