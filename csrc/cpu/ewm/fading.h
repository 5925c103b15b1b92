// A std in float64. Over constant data its variance would underflow long before it does, so the
// distances from the last number are magnified meanwhile. Ranged would do too, but is far slower.
#pragma once

#include "core/ewm/terms.h"

namespace evox_ops::cpu {

template <class V>
class FadingStd {
 public:
  struct State {
    ewm::Spread<V> spread;
    V unit;  // of its distances: a power of two, or 0 while there are none
  };
  static constexpr int kInputs = 1;
  static constexpr bool kReadsTerms = false;

  EVOX_INLINE explicit FadingStd(const Ewm& ewm) : plain_(ewm) {}

  static EVOX_INLINE State identity() {
    return {ewm::Variance<V>::identity(), splat<V>(1)};
  }

  EVOX_INLINE State merge(State a, State b) const {
    const ewm::Moments<V>& level = b.spread.level;
    const bool repeats = b.spread.squares == 0 && level.pivot == a.spread.level.pivot;
    prepare(a, level.count > 0 && !repeats);
    prepare(b, true);
    return {plain_.merge(a.spread, b.spread), a.unit};
  }

  EVOX_INLINE V step(State& state, V x, V y) const {
    prepare(state, (x == x) & (x != state.spread.level.pivot));
    return plain_.step(state.spread, x, y) * state.unit;
  }

  // Only a long gap, or a chunk with an alpha near 1, takes more at once than is made up for.
  EVOX_INLINE auto fades(const State& old, const State& state) const {
    return ewm::fades(old.spread.squares, state.spread.squares);
  }
  EVOX_INLINE bool fades(const State& a, const State& b, const State& merged) const {
    const bool meet = a.spread.level.count > 0 && b.spread.level.count > 0;
    const V step = meet ? a.spread.level.pivot - b.spread.level.pivot : 0;
    return ewm::fades(a.spread.squares + b.spread.squares + step * step, merged.spread.squares);
  }

 private:
  // A number that differs from the last dwarfs whatever underflows as the magnifying ends.
  template <class Mask>
  static EVOX_INLINE void prepare(State& state, Mask differs) {
    const V one = splat<V>(1);
    ewm::Spread<V>& spread = state.spread;
    // Magnifying what has already underflowed would hide that from `fades`.
    const auto is_faint = (spread.squares < 0x1p-300) & (spread.biased > 0x1p-1000);
    const V factor = differs ? state.unit : (is_faint ? splat<V>(0x1p250) : one);
    state.unit = differs ? one : (is_faint ? state.unit * 0x1p-250 : state.unit);
    spread.level.offset *= factor;
    spread.biased *= factor * factor;
    spread.squares *= factor * factor;
  }

  ewm::Variance<V> plain_;
};

// As ewm::visit_scan, for lanes of float64.
template <class V, class Visitor>
decltype(auto) visit_scan_of(const EwmCall& call, const Visitor& visitor) {
  const bool may_fade = call.ewm.term == Term::kStd && call.out_dtype == DType::kFloat64 &&
                        ewm::may_be_extreme(call.dtype);
  return may_fade ? visitor.template operator()<FadingStd<V>>()
                  : ewm::visit_scan<V>(call.ewm.term, visitor);
}

}  // namespace evox_ops::cpu
