// Turns the states of chunks into those from which they start, or into that of the whole line, by a
// tree of launches.
#pragma once

#include <utility>

#include <cstdint>

#include "cuda/base/launch.h"

namespace evox_ops::cuda {

// A thread merges this many states in turn.
inline constexpr int64_t kStatesInGroup = 64;

// The states lie chunk by chunk, and within a chunk line by line. So do those of the groups.
template <class Scan>
struct MergeGroups {
  using State = typename Scan::State;

  Scan scan;
  State* states;
  int64_t lines;
  int64_t count;
  State* groups;  // null if a line is one group
  bool is_total;  // whether to write a group's total, or else to hand out its start

  int64_t rounds() const {
    return kStatesInGroup;
  }

  EVOX_INLINE void operator()(int64_t index) const {
    const int64_t first = index / lines * lines * kStatesInGroup + index % lines;
    const int64_t end = smaller(first + lines * kStatesInGroup, count);
    State before = is_total ? Scan::identity() : (groups != nullptr ? groups[index] : State{});
    EVOX_NO_UNROLL
    for (int64_t i = first; i < end; i += lines) {
      const State own = states[i];
      if (!is_total) {
        states[i] = before;
      }
      before = scan.merge(before, own);
    }
    if (is_total) {
      groups[index] = before;
    }
  }
};

template <class Scan>
void find_starts(const Scan& scan, typename Scan::State* states, int64_t lines, int64_t chunks) {
  const int64_t groups = ceil_div(chunks, kStatesInGroup);
  Scratch<typename Scan::State> totals;
  if (groups > 1) {
    totals = Scratch<typename Scan::State>(lines * groups);
    launch(lines * groups,
           MergeGroups<Scan>{scan, states, lines, lines * chunks, totals.data(), true});
    find_starts(scan, totals.data(), lines, groups);
  }
  launch(lines * groups,
         MergeGroups<Scan>{scan, states, lines, lines * chunks, totals.data(), false});
}

template <class Scan>
Scratch<typename Scan::State> find_totals(const Scan& scan,
                                          Scratch<typename Scan::State> states,
                                          int64_t lines,
                                          int64_t chunks) {
  while (chunks > 1) {
    const int64_t groups = ceil_div(chunks, kStatesInGroup);
    Scratch<typename Scan::State> totals(lines * groups);
    launch(lines * groups,
           MergeGroups<Scan>{scan, states.data(), lines, lines * chunks, totals.data(), true});
    states = std::move(totals);
    chunks = groups;
  }
  return states;
}

}  // namespace evox_ops::cuda
