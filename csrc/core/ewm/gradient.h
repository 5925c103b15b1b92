// ewm's gradient in two scans forwards and one backwards, in lanes V of float64.
//
// Let r be the decay from the number before, and a prime mark the next number. A var passes
// weight * (x - mean) on to each number, times a factor of its own. So a number gets
//
//   gradient = own * lever + (x - x') * total + r' * gradient'
//   total    = own' + r' * total'
//
// where `own` sums the slopes of its result and of the gap after it, and r * lever is its distance
// from its mean. No r is ever divided by, so a gap may have any length. For a mean the lever is 1,
// and there is no total.
#pragma once

#include "core/ewm/scans.h"

namespace evox_ops::ewm {

// What an output passes on, given its gradient as `y`.
template <class Statistic>
class Slope : public Statistic {
 public:
  using V = typename Statistic::V;
  static constexpr int kInputs = 2;

  EVOX_INLINE explicit Slope(const Ewm& ewm)
      : Statistic(ewm), is_of_std_(ewm.term == Term::kStdSlope) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): callers know the exact type.
  EVOX_INLINE V step(typename Statistic::State& state, V x, V y) const {
    return this->slope(state, Statistic::step(state, x, V{}), y);
  }

  EVOX_INLINE auto fades(const Spread<V>& old, const Spread<V>& state) const {
    return is_of_std_ ? ewm::fades(old.squares, state.squares) : V{} != 0;
  }

 private:
  bool is_of_std_;
};

template <class V>
class Lever : public Weighted<V, Moments<V>> {
 public:
  EVOX_INLINE explicit Lever(const Ewm& ewm) : Weighted<V, Moments<V>>(ewm) {}

  EVOX_INLINE V step(Moments<V>& state, V x, V /*y*/) const {
    const Meeting<V> meeting(state, this->lift(x, V{}));
    const V lever = -state.weight * meeting.new_share * meeting.distance;
    this->append(state, x, V{});
    return lever;
  }
};

// It runs backwards, so a run is entered at its latest number.
template <class V, bool kIsSpread>
class Gradient {
 public:
  struct State {
    // At the earliest number.
    V pivot;
    V own;
    V total;
    V gradient;
    // Of the gap before that.
    V pending;
    V fade;
    // What it makes of the runs that enter it.
    V lacking;  // the numbers that it is short of two
    V lead;     // the decay up to the entry
    V entry;
    V lever;
    V through;  // the decay from the entry to the pivot
    V reach;    // and that from the number before the entry
  };
  static constexpr int kInputs = kIsSpread ? 3 : 2;
  static constexpr bool kReadsTerms = true;

  EVOX_INLINE explicit Gradient(const Ewm& ewm) : decay_(splat<V>(1 - ewm.alpha)) {}

  static EVOX_INLINE State identity() {
    State state{};
    state.fade = splat<V>(1);
    state.lacking = splat<V>(2);
    return state;
  }

  EVOX_INLINE State merge(const State& a, const State& b) const {
    return b.lacking < 2 ? join(a, b) : skipped(a, b.pending, b.fade);
  }

  EVOX_INLINE V step(State& state, V x, V slope, V lever = splat<V>(1)) const {
    const V one = splat<V>(1);
    const V finite = wrapping_abs(x) < kHighest<double> ? x : V{};
    const State number{finite, slope,  V{},    slope * lever, V{}, one,
                       one,    decay_, finite, lever,         one, V{}};
    state = choose<V>(x == x, join(state, number), skipped(state, slope, decay_));
    return x == x ? state.gradient : V{};
  }

 private:
  static EVOX_INLINE State skipped(State state, V slopes, V decay) {
    state.pending += slopes;
    state.fade *= decay;
    return state;
  }

  // `b` holds a number.
  static EVOX_INLINE State join(const State& a, const State& b) {
    const V decay = a.fade * b.lead;
    const auto is_first = a.lacking == 2;
    State both = b;
    both.gradient += b.through * (a.pending * b.lever + decay * a.gradient);
    both.lacking = larger(a.lacking + b.lacking - 2, V{});
    both.lead = is_first ? decay : a.lead;
    both.lever = is_first ? b.lever : a.lever;
    both.through = is_first ? b.through : a.through * decay * b.through;
    if constexpr (kIsSpread) {
      const auto is_single = b.lacking == 1;
      const V arriving = b.through * (a.own + decay * a.total);
      const V of_entry = is_single ? V{} : b.reach * a.pending;
      both.own += is_single ? a.pending : V{};
      both.total += arriving + of_entry;
      both.gradient += (b.pivot - a.pivot) * arriving + (b.pivot - b.entry) * of_entry;
      both.entry = is_first ? b.entry : a.entry;
      both.reach = is_first ? b.reach : (a.lacking == 1 ? b.through : a.reach * decay * b.through);
    }
    return both;
  }

  V decay_;
};

}  // namespace evox_ops::ewm
