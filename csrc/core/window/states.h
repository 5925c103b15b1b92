// A reducer's states in a window: of what type they are, and how they become results.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/reducers/reducers.h"
#include "core/window/distances.h"

namespace evox_ops {

// Calls `visitor.template operator()<Reducer, T>()` with the form of R that folds `accumulator`,
// which must suit R. On bool, only the bitwise reducers do.
template <class R, class Visitor>
decltype(auto) visit_states(bool has_picks, DType accumulator, const Visitor& visitor) {
  [[maybe_unused]] const auto floats = [&]<class F>(F) {
    return accumulator == DType::kFloat32 ? visitor.template operator()<F, float>()
                                          : visitor.template operator()<F, double>();
  };
  // Wrapping and bitwise arithmetic do not depend on the sign.
  [[maybe_unused]] const auto integers = [&]<class F>(F) {
    return visit_size(size_of(accumulator), [&]<class T>() {
      return visitor
          .template operator()<F, std::conditional_t<std::is_integral_v<T>, T, int64_t>>();
    });
  };
  if constexpr (std::is_same_v<R, reducers::Distances>) {
    return visitor.template operator()<R, double>();
  } else if constexpr (R::kAlgebra == Algebra::kArithmetic) {
    return is_floating(accumulator) ? floats(R{}) : integers(R{});
  } else if constexpr (R::kAlgebra == Algebra::kReal) {
    return floats(R{});
  } else if constexpr (R::kAlgebra == Algebra::kBitwise) {
    return integers(R{});
  } else {
    if (is_floating(accumulator)) {
      return has_picks ? floats(reducers::Arg<R>{}) : floats(R{});
    }
    return visit_integer(accumulator, [&]<class T>() {
      return visitor.template operator()<typename R::ForIntegers, T>();
    });
  }
}

// Folds the init value into a window's state. `value` is then the result, and `extra` any pick.
template <class R, class V>
EVOX_INLINE auto finish_window(typename R::template State<V> state, V init) {
  state = R::combine(R::lift(init, splat<Signed<V>>(-1)), state);
  state.value = R::finish(state, Tally{});
  return state;
}

// Whether R's elements may come with weights, and its outputs with shifts.
template <class R>
inline constexpr bool kTakesWeights =
    std::is_same_v<R, reducers::LogSumExp> || std::is_same_v<R, reducers::Distances>;

template <class R, class V>
EVOX_INLINE auto lift_weighted(V x, V weight) {
  if constexpr (std::is_same_v<R, reducers::Distances>) {
    return R::weigh(x, weight);
  } else {
    return typename R::template State<V>{x, weight};
  }
}

// An empty sum is 0 for any shift. No exponent in a window exceeds its shift.
template <class R, class V>
EVOX_INLINE V finish_shifted(typename R::template State<V> state, V shift) {
  if constexpr (std::is_same_v<R, reducers::Distances>) {
    return R::shifted(state, shift);
  } else {
    return state.extra == 0 ? V{} : state.extra * R::power(state.value, shift);
  }
}

}  // namespace evox_ops
