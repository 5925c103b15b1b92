// Every reducer, and a row of traits for each one that `reduce` offers. reducer.h has the protocol.
#pragma once

#include <cstdint>

#include "core/base/exp_log.h"
#include "core/reducers/reducer.h"

namespace evox_ops {
namespace reducers {

// These are in counted.h.
struct CountedAverage;
struct CountedVariance;
struct CountedDeviation;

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

// Of the elements that are not NaN.
struct Count : Additive<Count> {
  template <class V>
  static EVOX_INLINE V term(V x) {
    return x == x ? splat<V>(1) : V{};
  }
};

// Both return `a` if `b` is NaN. A GPU does that in one instruction only under these names.
template <class V>
EVOX_INLINE V lower_bound(V a, V b) {
#ifdef __CUDA_ARCH__
  return fmin(a, b);
#else
  return smaller(a, b);
#endif
}

template <class V>
EVOX_INLINE V upper_bound(V a, V b) {
#ifdef __CUDA_ARCH__
  return fmax(a, b);
#else
  return larger(a, b);
#endif
}

// Rounding can take a sum over a count outside its elements' range, even if they are all equal. So
// the state keeps that range too.
struct Average : Defaults {
  using Fold = Average;
  using SkippingNan = CountedAverage;
  template <class V>
  struct State {
    V value;  // the sum
    V low;
    V high;
  };
  static constexpr Algebra kAlgebra = Algebra::kReal;
  static constexpr bool kSums = true;
  // Overflows of both signs make a NaN.
  static constexpr Scaling kScaling{.degree = 1, .overflows_to_nan = true};

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {Sum::identity<V>().value, splat<V>(kHighest<Element<V>>),
            splat<V>(kLowest<Element<V>>)};
  }
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> /*index*/) {
    return {x, x, x};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    return {a.value + b.value, lower_bound(a.low, b.low), upper_bound(a.high, b.high)};
  }
  template <class V>
  static EVOX_INLINE V finish(State<V> state, Tally tally) {
    return within(state.value / static_cast<Element<V>>(tally.count), state.low, state.high);
  }
  // A sum that has overflowed must stay infinite, to be computed again.
  template <class V>
  static EVOX_INLINE V within(V mean, V low, V high) {
    return wrapping_abs(mean) < kHighest<Element<V>> ? smaller(larger(mean, low), high) : mean;
  }
};

struct LogSum : Sum {
  static constexpr Scaling kScaling{.degree = 1, .overflows_to_nan = true, .takes_log = true};

  template <class V>
  static EVOX_INLINE V finish(Single<V> state, Tally /*tally*/) {
    return natural_log(state.value);
  }
};

struct L2 : SumSquare {
  static constexpr Scaling kScaling{.degree = 1, .underflows = true};

  template <class V>
  static EVOX_INLINE V finish(Single<V> state, Tally /*tally*/) {
    return square_root(state.value + V{});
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
  using OfNumbers = Extreme<kToward, Nan::kSkip>;
  using ForIntegers = Extreme<kToward, Nan::kPropagate>;
  static constexpr Algebra kAlgebra = Algebra::kSelection;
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
#ifndef __CUDA_ARCH__
    } else if constexpr (kNanRule == Nan::kPropagate) {
      // A branch on the comparison would be mispredicted, and one on NaN seldom is.
      return b == b ? best : b;
#endif
    } else {
      return holds(a, b) ? a : b;
    }
  }
};

using Max = Extreme<Toward::kMax, Nan::kPropagate>;
using Min = Extreme<Toward::kMin, Nan::kPropagate>;
using NanMax = Extreme<Toward::kMax, Nan::kSkip>;
using NanMin = Extreme<Toward::kMin, Nan::kSkip>;

template <class Best>
struct ArgOrWorst;

// An extreme with its index in `extra`. The lowest index wins a tie.
template <class Best>
struct Arg : Defaults {
  using Fold = Arg;
  using Values = Best;
  using WithoutNan = Arg<typename Best::WithoutNan>;
  using SkippingNan = ArgOrWorst<typename Best::OfNumbers>;
  using ForIntegers = Arg<typename Best::ForIntegers>;
  template <class V>
  using State = Pair<V, Signed<V>>;
  static constexpr Algebra kAlgebra = Algebra::kSelection;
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
};

// For nanmin and nanmax, which give an infinity where they found only NaN.
template <class Best>
struct ArgOrWorst : Arg<Best> {
  template <class V>
  static EVOX_INLINE V finish(Pair<V, Signed<V>> state, Tally /*tally*/) {
    return state.value == state.value ? state.value : splat<V>(Best::template kWorst<Element<V>>);
  }
};

// Holds a sum of exponentials as extra * e^value, where `value` is the largest exponent.
struct LogSumExp : Defaults {
  using Fold = LogSumExp;
  template <class V>
  using State = Pair<V, V>;
  static constexpr Algebra kAlgebra = Algebra::kReal;
  static constexpr bool kSums = true;

  // e^(x - top) for x <= top, where equal infinities count as equal.
  template <class V>
  static EVOX_INLINE V power(V x, V top) {
    return exp_in_range(x == top ? V{} : x - top);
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
  template <class V>
  static EVOX_INLINE V finish(State<V> state, Tally /*tally*/) {
    return state.value + natural_log(state.extra);
  }
};

// Merges counts, means and sums of squared deviations (Chan, Golub and LeVeque, 1979). A mean is
// kept as its distance from one of the elements, so its rounding follows the spread, not the size.
struct Variance : Defaults {
  using Fold = Variance;
  using SkippingNan = CountedVariance;
  template <class V>
  struct State {
    V value;  // the sum of squared deviations
    V pivot;
    V offset;
    V count;
  };
  static constexpr Algebra kAlgebra = Algebra::kReal;
  static constexpr bool kSums = true;
  static constexpr Scaling kScaling{.degree = 2, .overflows_to_nan = true};

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {V{}, V{}, V{}, V{}};
  }
  // The deviation of an infinity is NaN.
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> /*index*/) {
    return {x - x, x, V{}, splat<V>(1)};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    const V count = a.count + b.count;
    const V share = b.count / larger(count, splat<V>(1));
    const V pivot = a.count > 0 ? a.pivot : b.pivot;
    const V gap = b.count > 0 ? (b.pivot - pivot) + (b.offset - a.offset) : V{};
    return {a.value + b.value + gap * share * a.count * gap, pivot, a.offset + gap * share, count};
  }
  template <class V>
  static EVOX_INLINE V finish(State<V> state, Tally tally) {
    using T = Element<V>;
    const double freedom = static_cast<double>(tally.count) - tally.correction;
    return state.value / (freedom > 0 && tally.count > 0 ? static_cast<T>(freedom) : kNan<T>);
  }
};

struct Deviation : Variance {
  using SkippingNan = CountedDeviation;
  static constexpr Scaling kScaling{.degree = 1, .overflows_to_nan = true, .underflows = true};

  template <class V>
  static EVOX_INLINE V finish(State<V> state, Tally tally) {
    return square_root(Variance::finish(state, tally));
  }
};

template <class Derived>
struct Bitwise : Plain<Derived> {
  static constexpr Algebra kAlgebra = Algebra::kBitwise;
};

struct BitAnd : Bitwise<BitAnd> {
  template <class T>
  static constexpr T kIdentity = static_cast<T>(-1);

  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    return static_cast<V>(a & b);
  }
};

struct BitOr : Bitwise<BitOr> {
  template <class T>
  static constexpr T kIdentity = 0;

  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    return static_cast<V>(a | b);
  }
};

struct BitXor : Bitwise<BitXor> {
  template <class T>
  static constexpr T kIdentity = 0;

  template <class V>
  static EVOX_INLINE V apply(V a, V b) {
    return static_cast<V>(a ^ b);
  }
};

}  // namespace reducers

enum class Reduction : uint8_t {
  kArgMax,
  kArgMin,
  kAverage,
  kCount,
  kL1,
  kL2,
  kLogSum,
  kLogSumExp,
  kMax,
  kMin,
  kMultiply,
  kNanArgMax,
  kNanArgMin,
  kStd,
  kSum,
  kSumSquare,
  kVar,
};

enum class Domain : uint8_t {
  kRing,       // Integers give int64.
  kReal,       // Integers give floats.
  kSelection,  // The result is an element.
  kIndexed,    // The result is an index or a count, as int64.
  kCounted,    // The same, but the kernels give the count as a float that holds it.
};

// What becomes of the result if each element is there c times.
enum class Copies : uint8_t { kSame, kTimesC, kTimesRootC, kPlusLogC, kToThePowerC };

enum class Flag : uint8_t {
  kNone,
  kPrivate,  // Only _reduce takes the name.
  kSpread,   // Adding a number to all elements changes nothing.
};

// The row of a reduction. Its `name` is null past the last one.
template <class Reducer, Domain kDomain>
struct ReductionRow {
  const char* name = nullptr;
  Copies copies{};
  Flag flag = Flag::kNone;
};

template <class Visitor>
constexpr decltype(auto) visit_row(Reduction reduction, const Visitor& visitor) {
  using namespace reducers;
  switch (reduction) {
    case Reduction::kArgMax:
      return visitor(ReductionRow<Arg<Max>, Domain::kIndexed>{"argmax", Copies::kSame});
    case Reduction::kArgMin:
      return visitor(ReductionRow<Arg<Min>, Domain::kIndexed>{"argmin", Copies::kSame});
    case Reduction::kAverage:
      return visitor(ReductionRow<Average, Domain::kReal>{"average", Copies::kSame});
    case Reduction::kCount:
      return visitor(ReductionRow<Count, Domain::kCounted>{"count", Copies::kTimesC});
    case Reduction::kL1:
      return visitor(ReductionRow<FromZero<L1>, Domain::kRing>{"l1", Copies::kTimesC});
    case Reduction::kL2:
      return visitor(ReductionRow<L2, Domain::kReal>{"l2", Copies::kTimesRootC});
    case Reduction::kLogSum:
      return visitor(ReductionRow<LogSum, Domain::kReal>{"log_sum", Copies::kPlusLogC});
    case Reduction::kLogSumExp:
      return visitor(ReductionRow<LogSumExp, Domain::kReal>{"log_sum_exp", Copies::kPlusLogC});
    case Reduction::kMax:
      return visitor(ReductionRow<Max, Domain::kSelection>{"max", Copies::kSame});
    case Reduction::kMin:
      return visitor(ReductionRow<Min, Domain::kSelection>{"min", Copies::kSame});
    case Reduction::kMultiply:
      return visitor(ReductionRow<Product, Domain::kRing>{"multiply", Copies::kToThePowerC});
    case Reduction::kNanArgMax:
      return visitor(ReductionRow<ArgOrWorst<NanMax>, Domain::kIndexed>{"nanargmax", Copies::kSame,
                                                                        Flag::kPrivate});
    case Reduction::kNanArgMin:
      return visitor(ReductionRow<ArgOrWorst<NanMin>, Domain::kIndexed>{"nanargmin", Copies::kSame,
                                                                        Flag::kPrivate});
    case Reduction::kStd:
      return visitor(ReductionRow<Deviation, Domain::kReal>{"std", Copies::kSame, Flag::kSpread});
    case Reduction::kSum:
      return visitor(ReductionRow<FromZero<Sum>, Domain::kRing>{"sum", Copies::kTimesC});
    case Reduction::kSumSquare:
      return visitor(
          ReductionRow<FromZero<SumSquare>, Domain::kRing>{"sum_square", Copies::kTimesC});
    case Reduction::kVar:
      return visitor(ReductionRow<Variance, Domain::kReal>{"var", Copies::kSame, Flag::kSpread});
  }
  return visitor(ReductionRow<LogSum, Domain::kReal>{});
}

}  // namespace evox_ops
