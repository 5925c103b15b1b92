// The reducer behind the derivatives of a rolling var or std, in any geometry.
#pragma once

#include "core/reducers/reducer.h"

namespace evox_ops::reducers {

// Sums weight * (point - shift), for a shift that is known only at the end. The sum is kept about
// the points' mean by the weights' magnitudes, where its terms cancel no more than the true ones
// do.
struct Distances : Defaults {
  using Fold = Distances;
  template <class V>
  struct State {
    V value;   // the pivot
    V weight;  // the sum of the weights
    V mass;    // and of their magnitudes
    V moment;  // the sum of weight * (point - pivot)
  };
  static constexpr Algebra kAlgebra = Algebra::kReal;
  static constexpr bool kSums = true;

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {V{}, V{}, V{}, V{}};
  }
  // A point of weight 0 is left out, whatever it is.
  template <class V>
  static EVOX_INLINE State<V> weigh(V point, V weight) {
    return {weight == 0 ? V{} : point, weight, wrapping_abs(weight), V{}};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    const V mass = a.mass + b.mass;
    // Moving from the heavier keeps the digits of its pivot.
    const V heavy = a.mass < b.mass ? b.value : a.value;
    const V light = a.mass < b.mass ? a.value : b.value;
    const V pivot = heavy + (light - heavy) * (mass > 0 ? smaller(a.mass, b.mass) / mass : V{});
    return {pivot, a.weight + b.weight, mass,
            a.moment + b.moment + (a.weight * (a.value - pivot) + b.weight * (b.value - pivot))};
  }
  // An empty sum is 0 for any shift.
  template <class V>
  static EVOX_INLINE V shifted(State<V> state, V shift) {
    return state.mass == 0 ? V{} : state.moment + state.weight * (state.value - shift);
  }
};

}  // namespace evox_ops::reducers
