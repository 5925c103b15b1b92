// `var` and `std`: two passes over the few elements in a thread's registers, and then merges as in
// reducers::Variance.
//
// A state measures in its own unit, a power of two: the spacing of floats at its largest element.
// Its elements are then small multiples of the unit, and unless all are equal, two differ by about
// a unit or more. So no sum overflows, what underflows does not count, and nothing is read again.
#pragma once

#include <cmath>
#include <limits>

#include "core/reducers/counted.h"
#include "cuda/base/pack.h"

namespace evox_ops::cuda {

// A quotient by a positive count. This is the ordinary path of a GPU's division, without the test
// and the call that it needs for extreme divisors.
template <class T>
EVOX_INLINE T divide_by_count(T dividend, T count) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 4) {
    const float inverse = __fdividef(1, count);
    const float rough = dividend * inverse;
    return fmaf(fmaf(-rough, count, dividend), inverse, rough);
  } else
#endif
  {
    return dividend / count;
  }
}

template <class R>
struct Spread : reducers::Defaults {
  template <class T>
  struct State {
    T value;   // the sum of squared deviations, in squared units
    T pivot;   // an element as it is, or 0 if there is none
    T offset;  // from there to the mean, in units
    T count;
    T unit;
  };

  template <class T>
  static EVOX_INLINE State<T> identity() {
    return {0, 0, 0, 0, unit_at(T{0})};
  }

  // Of the first `lanes`. An infinity, or a NaN that is not skipped, leaves a NaN in `value`.
  template <class T, int kLanes>
  static EVOX_INLINE State<T> of_lanes(const Pack<T, kLanes>& x, int lanes) {
    const auto counts = [&](int lane) {
      return lane < lanes && (!reducers::kIsCounted<R> || x[lane] == x[lane]);
    };
    State<T> state{};
    T peak = 0;
    EVOX_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      if (counts(lane)) {
        state.pivot = x[lane];
        state.count += 1;
        peak = reducers::upper_bound(peak, std::fabs(x[lane]));
      }
    }
    state.unit = unit_at(peak);
    const T scale = inverse_of(state.unit);
    const auto distances = make_pack<kLanes>(
        [&](int lane) { return counts(lane) ? x[lane] * scale - state.pivot * scale : 0; });
    T sum = 0;
    EVOX_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      sum += distances[lane];
    }
    state.offset = divide_by_count(sum, reducers::upper_bound(state.count, T{1}));
    EVOX_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      const T deviation = distances[lane] - state.offset;
      state.value = counts(lane) ? state.value + deviation * deviation : state.value;
    }
    return state;
  }

  template <class T>
  static EVOX_INLINE State<T> combine(const State<T>& a, const State<T>& b) {
    const T unit = reducers::upper_bound(a.unit, b.unit);
    const T scale = inverse_of(unit);
    const T of_a = a.unit * scale;
    const T of_b = b.unit * scale;
    const T count = a.count + b.count;
    const T share = divide_by_count(b.count, reducers::upper_bound(count, T{1}));
    const T pivot = a.count > 0 ? a.pivot : b.pivot;
    const T gap = (b.pivot * scale - pivot * scale) + (b.offset * of_b - a.offset * of_a);
    return {a.value * of_a * of_a + b.value * of_b * of_b + gap * share * a.count * gap, pivot,
            a.offset * of_a + gap * share, count, unit};
  }

  template <class T>
  static EVOX_INLINE T finish(const State<T>& state, Tally tally) {
    const typename R::template State<T> in_units{state.value, 0, 0, state.count};
    const T result = R::finish(in_units, tally) * state.unit;
    return R::kScaling.degree == 2 ? result * state.unit : result;
  }

 private:
  // It is no subnormal, so that it has an inverse.
  template <class T>
  static EVOX_INLINE T unit_at(T peak) {
    using Limits = std::numeric_limits<T>;
    const auto power = bit_cast<T>(bit_cast<Signed<T>>(peak) & bit_cast<Signed<T>>(T{kHighest<T>}));
    return reducers::upper_bound(power * Limits::epsilon(), Limits::min());
  }

  // Negates the exponent.
  template <class T>
  static EVOX_INLINE T inverse_of(T unit) {
    return bit_cast<T>(2 * bit_cast<Signed<T>>(T{1}) - bit_cast<Signed<T>>(unit));
  }
};

template <class R>
inline constexpr bool kIsSpread = false;
template <class R>
inline constexpr bool kIsSpread<Spread<R>> = true;

}  // namespace evox_ops::cuda
