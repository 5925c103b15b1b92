// Keeps means, `l2` and `log_sum` in range.
#pragma once

#include "core/reduce/reduction.h"
#include "cuda/base/launch.h"

namespace evox_ops::cuda {

// Folds the elements as they are, shrunk and grown, all at once: the host cannot know whether a
// result will leave its type's range, and arithmetic is cheaper than reading them again.
template <class R>
struct AtEachScale : reducers::Defaults {
  using SkippingNan = typename R::SkippingNan;
  static constexpr int kScales = R::kScaling.underflows ? 3 : 2;

  template <class T>
  struct State {
    typename R::template State<T> at[kScales];
  };

  template <class T>
  static EVOX_INLINE T scale(int number) {
    return number == 0 ? T{1} : (number == 1 ? Rescaling<T>::kShrink : Rescaling<T>::kGrow);
  }

  template <class T, class Function>
  static EVOX_INLINE State<T> at_each(const Function& function) {
    State<T> state;
    EVOX_UNROLL
    for (int number = 0; number < kScales; ++number) {
      state.at[number] = function(number);
    }
    return state;
  }

  template <class T>
  static EVOX_INLINE State<T> identity() {
    return at_each<T>([](int /*number*/) { return R::template identity<T>(); });
  }
  template <class T>
  static EVOX_INLINE State<T> lift(T x, Signed<T> index) {
    return at_each<T>([&](int number) { return R::lift(x * scale<T>(number), index); });
  }
  template <class T>
  static EVOX_INLINE State<T> combine(const State<T>& a, const State<T>& b) {
    return at_each<T>([&](int number) { return R::combine(a.at[number], b.at[number]); });
  }
  template <class T>
  static EVOX_INLINE T finish(const State<T>& state, Tally tally) {
    const Rescaling<T> rescaling{R::kScaling};
    const T first = R::finish(state.at[0], tally);
    const bool shrinks = rescaling.must_shrink(first);
    if (!shrinks && !rescaling.must_grow(first)) {
      return first;
    }
    const T scaled = R::finish(shrinks ? state.at[1] : state.at[kScales - 1], tally);
    return rescaling.unscaled(first, scaled, scale<T>(shrinks ? 1 : 2));
  }
};

// The range of the elements bounds a mean at either scale, so only the sum is kept twice.
template <>
struct AtEachScale<reducers::Average> : reducers::Defaults {
  using R = reducers::Average;
  using SkippingNan = R::SkippingNan;

  template <class T>
  struct State {
    R::State<T> plain;
    T shrunk_sum;
  };

  template <class T>
  static EVOX_INLINE State<T> identity() {
    return {R::identity<T>(), R::identity<T>().value};
  }
  template <class T>
  static EVOX_INLINE State<T> lift(T x, Signed<T> index) {
    return {R::lift(x, index), x * Rescaling<T>::kShrink};
  }
  template <class T>
  static EVOX_INLINE State<T> combine(const State<T>& a, const State<T>& b) {
    return {R::combine(a.plain, b.plain), a.shrunk_sum + b.shrunk_sum};
  }
  template <class T>
  static EVOX_INLINE T finish(const State<T>& state, Tally tally) {
    constexpr T kShrink = Rescaling<T>::kShrink;
    const T first = R::finish(state.plain, tally);
    const R::State<T> shrunk{state.shrunk_sum, state.plain.low * kShrink,
                             state.plain.high * kShrink};
    return Rescaling<T>{R::kScaling}.must_shrink(first) ? R::finish(shrunk, tally) / kShrink
                                                        : first;
  }
};

}  // namespace evox_ops::cuda
