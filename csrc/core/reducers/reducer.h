// What a reducer is: a way of folding elements, for all reductions and windows on all devices.
//
// It has, for lanes V of a built-in type:
//   State<V>               a partial result: a struct of one to four fields as wide as V, of which
//                          the first is called `value`
//   identity<V>()          the state of no elements
//   lift(x, index)         the state of one element
//   combine(a, b)          associative and commutative, up to rounding and the sign of zero
//   finish(state, tally)   the result
//   Fold                   the reducer whose loops it shares: it differs at most in `finish`
//   the traits of `Defaults`
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/lanes.h"

namespace evox_ops {

// What `finish` knows besides the state. Windows leave it empty.
struct Tally {
  int64_t count = 0;
  double correction = 0;
};

// For a reducer whose state can leave the range of its type although the result fits. Such a result
// is computed again from scaled elements (see core/reduce/reduction.h).
struct Scaling {
  int degree = 0;  // the result scales with this power of the elements; 0 if it never needs to
  bool overflows_to_nan = false;
  bool underflows = false;
  bool takes_log = false;  // whether it is the result's exponential that scales
};

enum class Algebra : uint8_t {
  kArithmetic,  // on floats, and on integers, which wrap
  kReal,        // on floats only
  kSelection,
  kBitwise,
};

// Every value of an enum that has a row of traits for each.
template <class Enum>
std::vector<Enum> all_rows() {
  std::vector<Enum> values;
  while (traits_of(static_cast<Enum>(values.size())).name != nullptr) {
    values.push_back(static_cast<Enum>(values.size()));
  }
  return values;
}

namespace detail {

template <int kPosition, class First, class... Rest>
EVOX_INLINE auto& argument([[maybe_unused]] First& first, [[maybe_unused]] Rest&... rest) {
  if constexpr (kPosition == 0) {
    return first;
  } else {
    return argument<kPosition - 1>(rest...);
  }
}

}  // namespace detail

namespace reducers {

template <class V>
struct Single {
  V value;
};

template <class V, class Extra>
struct Pair {
  V value;
  Extra extra;
};

template <class R>
inline constexpr int kFieldCount = sizeof(typename R::template State<int32_t>) / sizeof(int32_t);

template <int kField, class State>
EVOX_INLINE auto& field(State& state) {
  constexpr int kCount = sizeof(state) / sizeof(state.value);  // NOLINT(*-sizeof-expression)
  if constexpr (kField == 0) {
    return state.value;
  } else if constexpr (kCount == 2) {
    auto& [first, second] = state;
    return second;
  } else if constexpr (kCount == 3) {
    auto& [first, second, third] = state;
    return detail::argument<kField - 1>(second, third);
  } else {
    auto& [first, second, third, fourth] = state;
    return detail::argument<kField - 1>(second, third, fourth);
  }
}

// What a reducer has unless it says otherwise.
struct Defaults {
  static constexpr Algebra kAlgebra = Algebra::kArithmetic;  // of its Fold
  static constexpr bool kIndexed = false;
  // Whether it keeps a sum, whose rounding error grows with the number of terms.
  static constexpr bool kSums = false;
  static constexpr Scaling kScaling{};
  // The reducer that passes over NaN. With none, the value of the identity can stand in for a NaN.
  using SkippingNan = void;

  template <class V>
  static EVOX_INLINE V term(V x) {
    return x;
  }
  template <class State>
  static EVOX_INLINE auto finish(State state, Tally /*tally*/) {
    return state.value;
  }
};

// A reducer whose state is the running result of `apply` on each element's `term`.
template <class Derived>
struct Plain : Defaults {
  using Fold = Derived;
  template <class V>
  using State = Single<V>;

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {splat<V>(Derived::template kIdentity<Element<V>>)};
  }
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> /*index*/) {
    return {Derived::term(x)};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    return {Derived::apply(a.value, b.value)};
  }
};

template <class Derived>
struct Additive : Plain<Derived> {
  static constexpr bool kSums = true;
  // Only -0 leaves both zeros as they are.
  template <class T>
  static constexpr T kIdentity = static_cast<T>(-0.0);

  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    return wrapping_add(a, b);
  }
};

// The same reducer, but for a sum of nothing or of -0, which is +0.
template <class R>
struct FromZero : R {
  template <class V>
  static EVOX_INLINE V finish(Single<V> state, Tally /*tally*/) {
    return state.value + V{};
  }
};

}  // namespace reducers
}  // namespace evox_ops
