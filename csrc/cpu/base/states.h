// Arrays of reducer states, with each field in an array of its own so that they load as vectors.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/lanes.h"
#include "core/reducers/reducers.h"

namespace evox_ops::cpu {

// Both fields have one element size. `extra` is `value` again for a reducer with one field.
template <class Byte>
struct BasicStates {
  Byte* value;
  Byte* extra;

  EVOX_INLINE BasicStates plus_bytes(int64_t bytes) const {
    return {value + bytes, extra + bytes};
  }
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a pointer does
  EVOX_INLINE operator BasicStates<const std::byte>() const {
    return {value, extra};
  }
};

using States = BasicStates<std::byte>;
using ConstStates = BasicStates<const std::byte>;

template <class R, class V>
EVOX_INLINE auto load_state(ConstStates states, int64_t i) {
  const ConstStates at = states.plus_bytes(i * int64_t{sizeof(Element<V>)});
  typename R::template State<V> state;
  state.value = load<V>(at.value);
  if constexpr (reducers::kIsPair<R>) {
    state.extra = load<decltype(state.extra)>(at.extra);
  }
  return state;
}

template <class State>
EVOX_INLINE void store_state(States states, int64_t i, const State& state) {
  const States at = states.plus_bytes(i * int64_t{sizeof(Element<decltype(state.value)>)});
  store(at.value, state.value);
  if constexpr (sizeof(state) > sizeof(state.value)) {
    store(at.extra, state.extra);
  }
}

}  // namespace evox_ops::cpu
