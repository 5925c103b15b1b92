// Arrays of reducer states, with each field in an array of its own so that they load as vectors.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/lanes.h"
#include "core/reducers/reducer.h"

namespace evox_ops::cpu {

// All fields have one element size.
template <class Byte>
struct BasicStates {
  Byte* value;
  int64_t gap = 0;  // in bytes, from each field's array to the next

  EVOX_INLINE Byte* field(int number) const {
    return value + number * gap;
  }
  EVOX_INLINE BasicStates plus_bytes(int64_t bytes) const {
    return {value + bytes, gap};
  }
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a pointer does
  EVOX_INLINE operator BasicStates<const std::byte>() const {
    return {value, gap};
  }
};

using States = BasicStates<std::byte>;
using ConstStates = BasicStates<const std::byte>;

template <auto kFunction>
struct Identified {};

template <class R, class State = reducers::Single<int32_t>>
concept StatesAreResults = reducers::kFieldCount<R> == 1 && std::is_same_v<R, typename R::Fold> &&
                           std::is_same_v<Identified<&R::template finish<State>>,
                                          Identified<&reducers::Defaults::finish<State>>>;

template <int kField = 1, class State>
EVOX_INLINE void load_later_fields(State& state, ConstStates at) {
  auto& field = reducers::field<kField>(state);
  field = load<std::remove_reference_t<decltype(field)>>(at.field(kField));
  if constexpr ((kField + 1) * sizeof(state.value) < sizeof(state)) {
    load_later_fields<kField + 1>(state, at);
  }
}

template <int kField = 1, class State>
EVOX_INLINE void store_later_fields(const State& state, States at) {
  store(at.field(kField), reducers::field<kField>(state));
  if constexpr ((kField + 1) * sizeof(state.value) < sizeof(state)) {
    store_later_fields<kField + 1>(state, at);
  }
}

template <class R, class V>
EVOX_INLINE auto load_state(ConstStates states, int64_t i) {
  const int64_t bytes = i * int64_t{sizeof(Element<V>)};
  typename R::template State<V> state;
  state.value = load<V>(states.value + bytes);
  if constexpr (sizeof(state) > sizeof(state.value)) {
    load_later_fields(state, states.plus_bytes(bytes));
  }
  return state;
}

template <class State>
EVOX_INLINE void store_state(States states, int64_t i, const State& state) {
  const int64_t bytes = i * int64_t{sizeof(Element<decltype(state.value)>)};
  store(states.value + bytes, state.value);
  if constexpr (sizeof(state) > sizeof(state.value)) {
    store_later_fields(state, states.plus_bytes(bytes));
  }
}

}  // namespace evox_ops::cpu
