// Reducers that pass over NaN, and keep the `count` of the other elements in their state.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/reducers/reducers.h"

namespace evox_ops::reducers {

template <class V>
struct Counted {
  V value;
  V count;
};

struct SkipsAndCounts {};

template <class R>
inline constexpr bool kIsCounted = std::is_base_of_v<SkipsAndCounts, R>;

template <class V>
EVOX_INLINE V count_of(V x) {
  return Count::term(x);
}

struct CountedSum : Defaults, SkipsAndCounts {
  using Fold = CountedSum;
  template <class V>
  using State = Counted<V>;
  static constexpr bool kSums = true;

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {V{}, V{}};
  }
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> /*index*/) {
    return {x == x ? x : V{}, count_of(x)};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    return {a.value + b.value, a.count + b.count};
  }
};

struct CountedAverage : Average, SkipsAndCounts {
  using Fold = CountedAverage;
  template <class V>
  struct State {
    V value;
    V low;
    V high;
    V count;
  };

  template <class V>
  static EVOX_INLINE State<V> identity() {
    const auto none = Average::identity<V>();
    return {V{}, none.low, none.high, V{}};
  }
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> /*index*/) {
    const State<V> none = identity<V>();
    return {x == x ? x : V{}, lower_bound(none.low, x), upper_bound(none.high, x), count_of(x)};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    return {a.value + b.value, lower_bound(a.low, b.low), upper_bound(a.high, b.high),
            a.count + b.count};
  }
  // The same as lifting and combining, but a NaN needs no stand-in for the bounds.
  template <class V>
  static EVOX_INLINE State<V> absorb(State<V> state, V x) {
    return combine<V>(state, {x == x ? x : V{}, x, x, count_of(x)});
  }
  template <class V>
  static EVOX_INLINE V finish(State<V> state, Tally /*tally*/) {
    return within(state.value / state.count, state.low, state.high);
  }
};

// A pivot is read only where the count is positive.
struct CountedVariance : Variance, SkipsAndCounts {
  using Fold = CountedVariance;

  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> /*index*/) {
    return {x == x ? x - x : V{}, x, V{}, count_of(x)};
  }
  template <class T>
  static EVOX_INLINE T finish(State<T> state, Tally tally) {
    return Variance::finish(state, {static_cast<int64_t>(state.count), tally.correction});
  }
};

struct CountedDeviation : CountedVariance {
  using SkippingNan = CountedDeviation;
  static constexpr Scaling kScaling = Deviation::kScaling;

  template <class T>
  static EVOX_INLINE T finish(State<T> state, Tally tally) {
    return std::sqrt(CountedVariance::finish(state, tally));
  }
};

struct CountedMax : Defaults, SkipsAndCounts {
  using Fold = CountedMax;
  template <class V>
  using State = Counted<V>;
  static constexpr Algebra kAlgebra = Algebra::kSelection;

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {splat<V>(kLowest<Element<V>>), V{}};
  }
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> /*index*/) {
    return {larger(identity<V>().value, x), count_of(x)};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    return {larger(a.value, b.value), a.count + b.count};
  }
};

// A NaN has the highest index, so that it loses even to the lowest number.
struct CountedArgMax : Defaults, SkipsAndCounts {
  using Fold = CountedArgMax;
  template <class V>
  struct State {
    V value;
    Signed<V> extra;
    V count;
  };
  static constexpr Algebra kAlgebra = Algebra::kSelection;
  static constexpr bool kIndexed = true;

  template <class V>
  static EVOX_INLINE State<V> identity() {
    const auto none = Arg<Max>::identity<V>();
    return {none.value, none.extra, V{}};
  }
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> index) {
    return {larger(identity<V>().value, x), x == x ? index : identity<V>().extra, count_of(x)};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    const auto best = Arg<Max::WithoutNan>::combine<V>({a.value, a.extra}, {b.value, b.extra});
    return {best.value, best.extra, a.count + b.count};
  }
};

}  // namespace evox_ops::reducers
