#include "cpu/pair/loops.h"

#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

using V = Vector<double>;

EVOX_INLINE Point<V> pair_at(const PairRows& rows, int64_t row, int64_t column) {
  const int64_t offset = row * rows.width + column;
  return {load<V>(rows.x + offset), load<V>(rows.y + offset)};
}

template <class State>
void clear(std::byte* states, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    reinterpret_cast<State*>(states)[i] = State{};
  }
}

template <class State>
void absorb(std::byte* states, PairRows rows, int64_t row_count) {
  auto* target = reinterpret_cast<State*>(states);
  for (int64_t column = 0; column < rows.width; column += kLanes<double>, ++target) {
    State state = *target;
    for (int64_t row = 0; row < row_count; ++row) {
      state.absorb(pair_at(rows, row, column));
    }
    *target = state;
  }
}

template <class State>
void merge(std::byte* states, const std::byte* a, const std::byte* b, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    reinterpret_cast<State*>(states)[i] =
        reinterpret_cast<const State*>(a)[i].merged(reinterpret_cast<const State*>(b)[i]);
  }
}

// Each window is a suffix of the rows before the run's middle, and a prefix of the rest. All the
// suffixes that hold a pair have the same pivot.
template <class State>
void sweep(const PairSweep& sweep, PairRule rule) {
  const auto [rows, line, run, shared, room, results, result_pitch, upcoming] = sweep;
  auto* suffixes = reinterpret_cast<typename State::Sums*>(room);
  suffixes[0] = {};
  for (int64_t first = 0; first < line.output_count; first += run) {
    const int64_t end = smaller(first + run, line.output_count);
    const int64_t middle = line.end(first);
    const int64_t longest = middle - line.begin(first);
    for (int64_t column = 0; column < rows.width; column += kLanes<double>) {
      State head;
      for (int64_t length = 1; length <= longest; ++length) {
        head.absorb(pair_at(rows, middle - length, column));
        suffixes[length] = head.sums;
      }
      State tail;
      if (shared != nullptr) {
        tail = reinterpret_cast<const State*>(shared)[column / kLanes<double>];
      }
      for (int64_t output = first, row = middle; output < end; ++output) {
        for (const int64_t stop = line.end(output); row < stop; ++row) {
          tail.absorb(pair_at(rows, row, column));
        }
        // The lanes take turns, since each may have a cache line of its own.
        const uintptr_t lane = column + (output & (kLanes<double> - 1));
        for (const Upcoming& next : upcoming) {
          prefetch<Cache::kSecond>(next.data,
                                   next.first + output * next.per_output + lane * next.per_column);
        }
        const State window = tail.joined({head.pivot, suffixes[middle - line.begin(output)]});
        store(results + output * result_pitch + column, rule.finish(window.sums));
      }
    }
  }
}

template <class State>
constexpr PairLoops kLoops{kLanes<double>, sizeof(State), clear<State>,
                           absorb<State>,  merge<State>,  sweep<State>};

}  // namespace

template <Isa>
PairLoops pair_loops(bool is_scaled) {
  return is_scaled ? kLoops<Moments<V, Scaled<V>>> : kLoops<Moments<V, Unscaled<V>>>;
}

template PairLoops pair_loops<kIsa>(bool);

}  // namespace evox_ops::cpu
