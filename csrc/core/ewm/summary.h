// What a part of a line tells the parts that follow it, which other ranks of a mesh hold.
#pragma once

#include <type_traits>

#include "core/ewm/scans.h"

namespace evox_ops::ewm {

// One form serves every dtype, device and term.
using Summary = Spread<Ranged>;

static_assert(sizeof(Summary) == kSummaryWords * sizeof(int64_t));

// Whether a scan with this state can follow a summary. The gradient's states cannot.
template <class State>
inline constexpr bool kResumes = requires(State state) { state.moments(); };

template <class To, class From>
EVOX_INLINE void assign(Moments<To>& to, const Moments<From>& from) {
  to = {To(from.lead),   To(from.fade), To(from.weight), To(from.pivot),
        To(from.offset), from.infinite, from.count};
}

template <class To, class From>
EVOX_INLINE void assign(Moments<To>& to, const Spread<From>& from) {
  assign(to, from.level);
}

template <class To, class From>
EVOX_INLINE void assign(Spread<To>& to, const Spread<From>& from) {
  to = {{}, To(from.biased), To(from.reach), To(from.unit), To(from.pairs), To(from.squares)};
  assign(to.level, from.level);
}

template <class State, class From>
EVOX_INLINE State converted(const Spread<From>& from) {
  State state;
  assign(state, from);
  return state;
}

// Of all that comes before the input in this line.
EVOX_INLINE Summary merge_earlier(const EwmCall& call, int64_t line) {
  const Variance<Ranged> scan(call.ewm);
  const auto* earlier = reinterpret_cast<const Summary*>(call.earlier) + line;
  Summary all{};
  for (int64_t part = 0; part < call.earlier_parts; ++part) {
    all = scan.merge(all, earlier[part * call.outer * call.inner]);
  }
  return all;
}

}  // namespace evox_ops::ewm
