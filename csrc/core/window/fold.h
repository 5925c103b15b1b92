// The computations of reduce_window: which reducer each one is, and in what type it accumulates.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/reducers/reducers.h"

namespace evox_ops {

enum class Computation : uint8_t {
  kAdd,
  kMul,
  kMax,
  kMin,
  kFMax,
  kFMin,
  kLogAddExp,
  kAnd,
  kOr,
  kXor,
};

constexpr bool is_selection(Computation computation) {
  return computation >= Computation::kMax && computation <= Computation::kFMin;
}

// Whether taking an element in twice changes nothing.
constexpr bool is_idempotent(Computation computation) {
  return is_selection(computation) || computation == Computation::kAnd ||
         computation == Computation::kOr;
}

constexpr bool is_bitwise(Computation computation) {
  return computation >= Computation::kAnd;
}

enum class WindowResult : uint8_t {
  kValues,
  // For a selection of floats: the flat index of each pick, or -1 for the init value.
  kPicks,
  // For kLogAddExp: the sum of weight * e^(element - shift), with no init value.
  kExpSums,
};

constexpr DType accumulator_dtype(WindowResult result, DType input, int64_t element_count) {
  // An index is as wide as the value beside it.
  const bool has_long_indices =
      result == WindowResult::kPicks && element_count >= std::numeric_limits<int32_t>::max();
  return has_long_indices ? DType::kFloat64 : arithmetic_dtype(input);
}

// Calls `visitor.template operator()<Reducer, T>()`, for a dtype from accumulator_dtype that suits
// the computation. On bool, only the bitwise computations do.
template <class Visitor>
decltype(auto) visit_computation(Computation computation,
                                 WindowResult result,
                                 DType accumulator,
                                 const Visitor& visitor) {
  using namespace reducers;
  const auto floats = [&]<class R>(R) -> decltype(auto) {
    return accumulator == DType::kFloat32 ? visitor.template operator()<R, float>()
                                          : visitor.template operator()<R, double>();
  };
  // Wrapping and bitwise arithmetic do not depend on the sign.
  const auto integers = [&]<class R>(R) -> decltype(auto) {
    return visit_size(size_of(accumulator), [&]<class T>() -> decltype(auto) {
      return visitor
          .template operator()<R, std::conditional_t<std::is_integral_v<T>, T, int64_t>>();
    });
  };
  const auto arithmetic = [&](auto reducer) -> decltype(auto) {
    return is_floating(accumulator) ? floats(reducer) : integers(reducer);
  };
  // Integers have no NaN to skip.
  const auto selection = [&]<class R, class ForIntegers>(R, ForIntegers) -> decltype(auto) {
    if (result == WindowResult::kPicks) {
      return floats(Arg<R>{});
    }
    return visit_dtype(accumulator, [&]<class T>() -> decltype(auto) {
      return visitor.template operator()<std::conditional_t<std::is_integral_v<T>, ForIntegers, R>,
                                         std::conditional_t<kIs16BitFloat<T>, float, T>>();
    });
  };
  switch (computation) {
    case Computation::kAdd:
      return arithmetic(Sum{});
    case Computation::kMul:
      return arithmetic(Product{});
    case Computation::kMax:
      return selection(Max{}, Max{});
    case Computation::kMin:
      return selection(Min{}, Min{});
    case Computation::kFMax:
      return selection(NanMax{}, Max{});
    case Computation::kFMin:
      return selection(NanMin{}, Min{});
    case Computation::kLogAddExp:
      return floats(LogSumExp{});
    case Computation::kAnd:
      return integers(BitAnd{});
    case Computation::kOr:
      return integers(BitOr{});
    case Computation::kXor:
      break;
  }
  return integers(BitXor{});
}

// Folds the init value into a window's state. `value` is then the result, and `extra` the pick.
template <class R, class V>
EVOX_INLINE auto finish_window(typename R::template State<V> state, V init) {
  state = R::combine(R::lift(init, splat<Signed<V>>(-1)), state);
  if constexpr (std::is_same_v<R, reducers::LogSumExp>) {
    state.value += natural_log(state.extra);
  }
  return state;
}

// For kExpSums, where no element of a window exceeds its shift. An empty sum is 0 for any shift.
template <class V>
EVOX_INLINE V finish_exp_sum(reducers::Pair<V, V> state, V shift) {
  return state.extra == 0 ? V{} : state.extra * reducers::LogSumExp::power(state.value, shift);
}

}  // namespace evox_ops
