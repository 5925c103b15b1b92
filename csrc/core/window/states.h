// A reducer's states in a window: of what type they are, and how they become results.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/reducers/reducers.h"

namespace evox_ops {

// Calls `visitor.template operator()<Reducer, T>()` with the form of R that folds `accumulator`,
// which must suit R. On bool, only the bitwise reducers do.
template <class R, class Visitor>
decltype(auto) visit_states(bool has_picks, DType accumulator, const Visitor& visitor) {
  const auto floats = [&]<class F>(F) {
    return accumulator == DType::kFloat32 ? visitor.template operator()<F, float>()
                                          : visitor.template operator()<F, double>();
  };
  // Wrapping and bitwise arithmetic do not depend on the sign.
  const auto integers = [&]<class F>(F) {
    return visit_size(size_of(accumulator), [&]<class T>() {
      return visitor
          .template operator()<F, std::conditional_t<std::is_integral_v<T>, T, int64_t>>();
    });
  };
  if constexpr (R::kAlgebra == Algebra::kArithmetic) {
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

// For a window in which no element exceeds the shift. An empty sum is 0 for any shift.
template <class V>
EVOX_INLINE V finish_exp_sum(reducers::Pair<V, V> state, V shift) {
  return state.extra == 0 ? V{} : state.extra * reducers::LogSumExp::power(state.value, shift);
}

}  // namespace evox_ops
