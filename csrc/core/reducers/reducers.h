// Every way of folding elements, defined once for all reductions and windows on all devices.
//
// A reducer has, for lanes V of a built-in type:
//   State<V>                   a partial result: one V, or two fields as wide as V
//   identity<V>()              the state of no elements
//   lift(x, index)             the state of one element
//   combine(a, b)              associative and commutative, up to rounding and the sign of zero
//   finish(state, count)       the result, from a scalar state of `count` elements
//   Fold                       the reducer whose loops it shares: it differs at most in `finish`
#pragma once

#include <cmath>
#include <cstdint>

#include "core/base/dtype.h"
#include "core/base/exp_log.h"
#include "core/base/lanes.h"
#include "core/base/order.h"

namespace evox_ops::reducers {

template <class V>
struct Single {
  V value;
};

template <class V, class Extra>
struct Pair {
  V value;
  Extra extra;
};

// Defaults for a reducer whose state is the running result.
template <class Derived>
struct Plain {
  using Fold = Derived;
  template <class V>
  using State = Single<V>;
  static constexpr bool kIndexed = false;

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
  template <class V>
  static EVOX_INLINE V term(V x) {
    return x;
  }
  template <class T>
  static EVOX_INLINE T finish(State<T> state, int64_t /*count*/) {
    return state.value;
  }
};

template <class Derived>
struct Additive : Plain<Derived> {
  // Only -0 leaves both zeros as they are.
  template <class T>
  static constexpr T kIdentity = static_cast<T>(-0.0);

  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    return wrapping_add(a, b);
  }
  // The sum of nothing is +0.
  template <class T>
  static EVOX_INLINE T finish(Single<T> state, int64_t /*count*/) {
    return state.value + T{0};
  }
};

struct Sum : Additive<Sum> {};

struct SumSquare : Additive<SumSquare> {
  template <class V>
  static EVOX_INLINE V term(V x) {
    return wrapping_multiply(x, x);
  }
};

struct L1 : Additive<L1> {
  template <class V>
  static EVOX_INLINE V term(V x) {
    return wrapping_abs(x);
  }
};

struct Average : Sum {
  template <class T>
  static EVOX_INLINE T finish(Single<T> state, int64_t count) {
    return state.value / static_cast<T>(count);
  }
};

struct LogSum : Sum {
  template <class T>
  static EVOX_INLINE T finish(Single<T> state, int64_t /*count*/) {
    return natural_log(state.value);
  }
};

struct L2 : SumSquare {
  template <class T>
  static EVOX_INLINE T finish(Single<T> state, int64_t /*count*/) {
    return std::sqrt(state.value + T{0});
  }
};

struct Product : Plain<Product> {
  template <class T>
  static constexpr T kIdentity = 1;

  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    return wrapping_multiply(a, b);
  }
};

enum class Toward : uint8_t { kMax, kMin };
enum class Nan : uint8_t {
  kPropagate,
  kSkip,
  // The cheapest. It skips NaN elements, but only if its state is not NaN.
  kUnexpected,
};

template <Toward kToward, Nan kNanRule>
struct Extreme : Plain<Extreme<kToward, kNanRule>> {
  using WithoutNan = Extreme<kToward, Nan::kUnexpected>;
  static constexpr bool kSkipsNan = kNanRule == Nan::kSkip;

  template <class T>
  static constexpr T kWorst = kToward == Toward::kMax ? kLowest<T> : kHighest<T>;
  template <class T>
  static constexpr T kIdentity =
      kNanRule == Nan::kSkip && std::is_floating_point_v<T> ? kNan<T> : kWorst<T>;

  // Whether `holder` stays when it meets `challenger`. It does on a tie, and two NaNs tie.
  template <class V>
  static EVOX_INLINE auto holds(V holder, V challenger) {
    [[maybe_unused]] const V decider = kNanRule == Nan::kSkip ? challenger : holder;
    if constexpr (kNanRule == Nan::kUnexpected) {
      return kToward == Toward::kMax ? holder >= challenger : holder <= challenger;
    } else if constexpr (kToward == Toward::kMax) {
      return (holder >= challenger) | (decider != decider);
    } else {
      return (holder <= challenger) | (decider != decider);
    }
  }
  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    // This is the processor's own max or min, which returns `a` if either is NaN.
    const V best = kToward == Toward::kMax ? larger(a, b) : smaller(a, b);
    if constexpr (kNanRule == Nan::kUnexpected || !kHasFloatLanes<V>) {
      return best;
    } else if constexpr (kNanRule == Nan::kPropagate && kLaneCount<V> > 1) {
      // A true lane's bits are a NaN.
      return bit_cast<V>(bit_cast<Signed<V>>(best) | (b != b));
    } else {
      return holds(a, b) ? a : b;
    }
  }
};

using Max = Extreme<Toward::kMax, Nan::kPropagate>;
using Min = Extreme<Toward::kMin, Nan::kPropagate>;
using NanMax = Extreme<Toward::kMax, Nan::kSkip>;
using NanMin = Extreme<Toward::kMin, Nan::kSkip>;

// An extreme with its index in `extra`. The lowest index wins a tie.
template <class Best>
struct Arg {
  using Fold = Arg;
  using Values = Best;
  using WithoutNan = Arg<typename Best::WithoutNan>;
  template <class V>
  using State = Pair<V, Signed<V>>;
  static constexpr bool kIndexed = true;

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {Best::template identity<V>().value, splat<Signed<V>>(kHighest<Signed<Element<V>>>)};
  }
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> index) {
    return {x, index};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    const auto keep =
        Best::holds(a.value, b.value) & ((a.extra < b.extra) | !Best::holds(b.value, a.value));
    if constexpr (std::is_same_v<Arg, WithoutNan>) {
      return {Best::apply(a.value, b.value), keep ? a.extra : b.extra};
    } else {
      return {keep ? a.value : b.value, keep ? a.extra : b.extra};
    }
  }
  // A cheaper `combine`, for a `b` whose index is not below a's.
  template <class V>
  static EVOX_INLINE State<V> append(State<V> a, State<V> b) {
    const auto keep = Best::holds(a.value, b.value);
    return {keep ? a.value : b.value, keep ? a.extra : b.extra};
  }
  // For nanmin and nanmax, which give an infinity where they found only NaN.
  template <class T>
  static EVOX_INLINE T finish(State<T> state, int64_t /*count*/) {
    return state.value == state.value ? state.value : Best::template kWorst<T>;
  }
};

// Holds a sum of exponentials as extra * e^value, where `value` is the largest exponent.
struct LogSumExp {
  using Fold = LogSumExp;
  template <class V>
  using State = Pair<V, V>;
  static constexpr bool kIndexed = false;

  // e^(x - top) for x <= top, where equal infinities count as equal.
  template <class V>
  static EVOX_INLINE V power(V x, V top) {
    return exp_of_nonpositive(x == top ? V{} : x - top);
  }

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {splat<V>(kLowest<Element<V>>), V{}};
  }
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> /*index*/) {
    return {x, splat<V>(1)};
  }
  // A NaN exponent makes `extra` NaN, which it then stays.
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    const auto keep = a.value >= b.value;
    const V top = keep ? a.value : b.value;
    const V scale = power(keep ? b.value : a.value, top);
    return {top, keep ? a.extra + b.extra * scale : a.extra * scale + b.extra};
  }
  template <class T>
  static EVOX_INLINE T finish(State<T> state, int64_t /*count*/) {
    return state.value + natural_log(state.extra);
  }
};

struct BitAnd : Plain<BitAnd> {
  template <class T>
  static constexpr T kIdentity = static_cast<T>(-1);

  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    return static_cast<V>(a & b);
  }
};

struct BitOr : Plain<BitOr> {
  template <class T>
  static constexpr T kIdentity = 0;

  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    return static_cast<V>(a | b);
  }
};

struct BitXor : Plain<BitXor> {
  template <class T>
  static constexpr T kIdentity = 0;

  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    return static_cast<V>(a ^ b);
  }
};

// Whether R's state has an `extra` field.
template <class R>
inline constexpr bool kIsPair = sizeof(typename R::template State<float>) > sizeof(float);

}  // namespace evox_ops::reducers
