// The scans of ewm and its derivatives. Each has a `State` for a run of positions, and:
//
//   identity()          the state of no positions
//   merge(a, b)         that of two neighbouring runs, in scalars
//   step(state, x, y)   appends a position, and returns its result
//   kInputs             how many tensors it reads, and kReadsTerms if all but `x` are float64
//
// A line starts from `State{}`. It differs from the identity only in decays that no result needs,
// which would otherwise sink to subnormal numbers and stay there.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/exp_log.h"
#include "core/ewm/kernels.h"
#include "core/ewm/state.h"

namespace evox_ops::ewm {

// A state that consists of lanes V, as an array of them.
template <class State, class V>
struct Fields {
  static constexpr int kCount = sizeof(State) / sizeof(V);
  V at[kCount];
};

template <class V, class Mask, class State>
EVOX_INLINE State choose(Mask mask, const State& a, const State& b) {
  if constexpr (std::is_same_v<Mask, bool>) {
    return mask ? a : b;
  } else {
    auto chosen = bit_cast<Fields<State, V>>(a);
    const auto other = bit_cast<Fields<State, V>>(b);
    for (int i = 0; i < chosen.kCount; ++i) {
      chosen.at[i] = mask ? chosen.at[i] : other.at[i];
    }
    return bit_cast<State>(chosen);
  }
}

// A position's `x` is its number, or NaN. Its `y` is what a float64 lacks of an int64.
template <class N, class Run>
class Weighted {
 public:
  using State = Run;
  using V = Plain<N>;
  static constexpr int kInputs = 1;
  static constexpr bool kReadsTerms = false;

  EVOX_INLINE explicit Weighted(const Ewm& ewm)
      : decay_(constant<N>(1 - ewm.alpha)), alpha_(splat<V>(ewm.alpha)) {}

  static EVOX_INLINE State identity() {
    State state{};
    state.moments().lead = state.moments().fade = constant<N>(1);
    return state;
  }

  EVOX_INLINE State merge(const State& a, State b) const {
    return b.moments().count > 0 ? join(a, b, alpha_) : faded(a, b.moments().fade);
  }

 protected:
  EVOX_INLINE State lift(V x, V y) const {
    return State::of(x, y, decay_);
  }

  EVOX_INLINE void append(State& state, V x, V y) const {
    state = choose<V>(x == x, join(state, lift(x, y), alpha_), faded(state, decay_));
  }

 private:
  static EVOX_INLINE State faded(State state, N decay) {
    state.moments().fade = state.moments().fade * decay;
    return state;
  }

  N decay_;
  V alpha_;
};

template <class N>
class Mean : public Weighted<N, Moments<N>> {
 public:
  using V = Plain<N>;

  EVOX_INLINE explicit Mean(const Ewm& ewm)
      : Weighted<N, Moments<N>>(ewm),
        least_(static_cast<double>(larger<int64_t>(ewm.min_count, 1))) {}

  EVOX_INLINE V step(Moments<N>& state, V x, V y) const {
    this->append(state, x, y);
    const V mean = V(state.pivot + state.offset) + state.infinite;
    return state.count >= least_ ? mean : splat<V>(kNan<double>);
  }

  // See core/ewm/gradient.h.
  EVOX_INLINE V slope(const Moments<N>& state, V mean, V grad) const {
    return mean == mean ? grad / state.weight : V{};
  }

 private:
  double least_;
};

template <class N>
class Variance : public Weighted<N, Spread<N>> {
 public:
  using V = Plain<N>;

  // With an alpha of 1, no pair has any weight.
  EVOX_INLINE explicit Variance(const Ewm& ewm)
      : Weighted<N, Spread<N>>(ewm),
        least_(ewm.alpha == 1 ? kHighest<double>
                              : static_cast<double>(larger<int64_t>(ewm.min_count, 2))),
        takes_root_(ewm.term == Term::kStd || ewm.term == Term::kStdSlope) {}

  EVOX_INLINE V step(Spread<N>& state, V x, V y) const {
    this->append(state, x, y);
    const N variance = state.squares / (state.pairs + state.pairs);
    const V spread = V(takes_root_ ? square_root(variance) : variance);
    const auto is_defined = (state.level.count >= least_) & (state.level.infinite == 0);
    return is_defined ? spread : splat<V>(kNan<double>);
  }

  // A std of 0 passes nothing on.
  EVOX_INLINE V slope(const Spread<N>& state, V spread, V grad) const {
    const V divisor = takes_root_ ? state.pairs * (spread + spread) : state.pairs;
    return ((spread == spread) & (divisor > 0)) ? grad * state.level.weight / divisor : V{};
  }

 private:
  double least_;
  bool takes_root_;
};

// The terms from kOldShare to kHalfDeviation. Where nothing is new, the old holds all.
template <class N>
class Coefficient : public Weighted<N, Spread<N>> {
 public:
  using V = Plain<N>;

  EVOX_INLINE explicit Coefficient(const Ewm& ewm) : Weighted<N, Spread<N>>(ewm), term_(ewm.term) {}

  EVOX_INLINE V step(Spread<N>& state, V x, V y) const {
    const Spread<N> old = state;
    const Meeting<N> meeting(old.level, this->lift(x, y).level);
    this->append(state, x, y);
    const auto is_number = x == x;
    const auto makes_pairs = is_number & (old.level.count > 0);
    const V all = splat<V>(1);
    switch (term_) {
      case Term::kOldShare:
        return is_number ? V(meeting.old_share) : all;
      case Term::kNewShare:
        return is_number ? V(meeting.new_share) : V{};
      case Term::kOldPairs:
        return makes_pairs ? V(meeting.decay * old.unit * old.pairs / state.pairs) : all;
      case Term::kNewPairs:
        return makes_pairs ? V(old.level.weight / state.pairs) : V{};
      default:
        return is_number ? V(meeting.distance * constant<N>(-0.5)) : V{};
    }
  }

 private:
  Term term_;
};

// A position is the map from s to y * s + x, and its result the s that reaches it.
template <class V>
struct Carry {
  struct State {
    V factor;
    V sum;
  };
  static constexpr int kInputs = 2;
  static constexpr bool kReadsTerms = false;

  EVOX_INLINE explicit Carry(const Ewm& /*ewm*/) {}

  static EVOX_INLINE State identity() {
    return {splat<V>(1), V{}};
  }

  EVOX_INLINE State merge(const State& a, const State& b) const {
    return {a.factor * b.factor, a.sum * b.factor + b.sum};
  }

  EVOX_INLINE V step(State& state, V x, V y) const {
    const V arriving = state.sum;
    state = merge(state, {y, x});
    return arriving;
  }
};

// Whether float64 may not do for a dtype's numbers, and Ranged must.
constexpr bool may_be_extreme(DType dtype) {
  return dtype == DType::kFloat64 || dtype == DType::kInt64;
}

// Between these magnitudes, whatever underflows in float64 lies far below the least difference of
// two numbers, or its square. They include all of float32.
inline constexpr double kLeastOrdinary = 0x1p-200;
inline constexpr double kLeastHuge = 0x1p200;
inline constexpr double kLeastHugeInteger = 0x1p53;

// Whether a step has taken a variance, or a weight in it, so near to underflow that its root could
// show the loss.
template <class V>
EVOX_INLINE auto fades(V old_squares, V squares) {
  return (old_squares > 0) & (squares * 0x1p960 < larger(old_squares, splat<V>(1)));
}

// Appends an element of such a dtype. Both parts of an int64 are exact.
template <class Scan>
EVOX_INLINE double step_exactly(const Scan& scan,
                                typename Scan::State& state,
                                int64_t bits,
                                DType dtype) {
  const bool is_integer = dtype == DType::kInt64;
  const int64_t rest = is_integer ? bits % 2048 : 0;
  return scan.step(state, is_integer ? static_cast<double>(bits - rest) : bit_cast<double>(bits),
                   static_cast<double>(rest));
}

}  // namespace evox_ops::ewm
