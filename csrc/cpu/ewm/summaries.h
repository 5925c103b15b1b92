// Between summaries and the states of scans in float64.
#pragma once

#include <type_traits>

#include "core/ewm/summary.h"
#include "cpu/ewm/fading.h"

namespace evox_ops::cpu {

// Whether a scan in float64 may go on from here, as it may from a line of ordinary numbers.
bool is_ordinary(const ewm::Summary& summary);

template <class State>
State first_state(const EwmCall& call, int64_t line) {
  if (call.earlier_parts > 0) {
    if constexpr (std::is_same_v<State, FadingStd<double>::State>) {
      return {first_state<ewm::Spread<double>>(call, line), 1};
    } else if constexpr (ewm::kResumes<State>) {
      return ewm::converted<State>(ewm::merge_earlier(call, line));
    }
  }
  return {};
}

// That of a std, in one form for both of its scans.
template <class State>
FadingStd<double>::State last_state(const State& state) {
  if constexpr (std::is_same_v<State, FadingStd<double>::State>) {
    return state;
  } else if constexpr (std::is_same_v<State, ewm::Spread<double>>) {
    return {state, 1};
  } else {
    return {};
  }
}

// Of the line that starts at this offset.
ewm::Summary summarise(const EwmCall& call, int64_t start, const FadingStd<double>::State& end);

}  // namespace evox_ops::cpu
