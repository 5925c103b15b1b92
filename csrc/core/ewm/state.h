// What ewm knows of a run of positions, and how two neighbouring runs join. N is Ranged, or lanes
// of float64.
//
// Weights are counted from the run's last number, which has weight 1. So a gap changes no result,
// and however long it is, no divisor underflows.
#pragma once

#include "core/base/dtype.h"
#include "core/ewm/ranged.h"

namespace evox_ops::ewm {

template <class N>
struct Moments {
  N lead;  // the decay from the position before the run to its last number
  N fade;  // and from there to its end
  N weight;
  N pivot;   // the last number
  N offset;  // the mean's distance from it, which keeps its digits at any level
  // The sum of the infinities, which no decay wears down. In the other fields they count as 0.
  Plain<N> infinite;
  Plain<N> count;

  // The number is `value + rest`.
  static EVOX_INLINE Moments of(Plain<N> value, Plain<N> rest, N decay) {
    const auto is_finite = wrapping_abs(value) < kHighest<double>;
    const N one = constant<N>(1);
    const Plain<N> zero{};
    return {decay,
            one,
            one,
            N(is_finite ? value : zero),
            N(rest),
            is_finite ? zero : value,
            splat<Plain<N>>(1)};
  }

  EVOX_INLINE Moments& moments() {
    return *this;
  }
};

// The unbiased variance is the weighted mean of half the squared difference of each pair. Summing
// the pairs' weights avoids the usual difference of (sum w)^2 and sum w^2, which cancels.
template <class N>
struct Spread {
  Moments<N> level;
  N biased;   // the variance that divides by the weight
  N reach;    // the decay from the position before the run to its last number but one
  N unit;     // and from there to the last: the heaviest pair's weight, which may underflow
  N pairs;    // the weight of all pairs, in that unit
  N squares;  // their weighted squared differences, in the same

  static EVOX_INLINE Spread of(Plain<N> value, Plain<N> rest, N decay) {
    return {Moments<N>::of(value, rest, decay), N{}, N{}, N{}, N{}, N{}};
  }

  EVOX_INLINE Moments<N>& moments() {
    return level;
  }
};

// How a run relates to the next one, which holds a number.
template <class N>
struct Meeting {
  N decay;  // from one's last number to the other's
  N weight;
  N old_share;
  N new_share;
  N distance;  // from the new mean to the old

  EVOX_INLINE Meeting(const Moments<N>& a, const Moments<N>& b)
      : decay(a.fade * b.lead),
        weight(decay * a.weight + b.weight),
        distance((a.pivot - b.pivot) + (a.offset - b.offset)) {
    const N inverse = constant<N>(1) / weight;
    old_share = decay * a.weight * inverse;
    new_share = b.weight * inverse;
  }
};

// `b` holds a number. Only `alpha` tells whether a decay of 0 is exact, or has underflowed.
template <class N>
EVOX_INLINE Moments<N> join(const Moments<N>& a, const Moments<N>& b, Plain<N> alpha) {
  const Meeting<N> meeting(a, b);
  return {a.lead * meeting.decay,
          b.fade,
          meeting.weight,
          b.pivot,
          b.offset + meeting.old_share * meeting.distance,
          alpha < 1 ? a.infinite + b.infinite : b.infinite,
          a.count + b.count};
}

template <class N>
EVOX_INLINE Spread<N> join(const Spread<N>& a, const Spread<N>& b, Plain<N> alpha) {
  const Meeting<N> meeting(a.level, b.level);
  const auto has_pair = b.level.count > 1;
  // The decay between the runs, in the unit of the result.
  const N scale = has_pair ? a.level.fade * b.reach : constant<N>(1);
  const N within = meeting.decay * a.unit;
  const N across = a.level.weight * b.level.weight;
  const N square = meeting.distance * meeting.distance;
  return {
      join(a.level, b.level, alpha),
      meeting.old_share * (a.biased + meeting.new_share * square) + meeting.new_share * b.biased,
      a.level.lead * scale,
      has_pair ? b.unit : meeting.decay,
      scale * (within * a.pairs + across) + b.pairs,
      scale * (within * a.squares + across * (a.biased + b.biased + square)) + b.squares};
}

}  // namespace evox_ops::ewm
