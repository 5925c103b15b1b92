#include "cpu/pair/loops.h"

#include <type_traits>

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

// What a covariance needs of a suffix. The compiler then drops the sums of squares throughout.
class CovSuffix {
  using Sums = PairSums<V, Unscaled<V>>;

 public:
  EVOX_INLINE explicit CovSuffix(const Sums& sums = {})
      : count_(sums.count), x_(sums.x), y_(sums.y), xy_(sums.xy) {}
  EVOX_INLINE explicit operator Sums() const {
    return {{}, {}, count_, x_, y_, V{}, V{}, xy_};
  }

 private:
  V count_, x_, y_, xy_;
};

// Each window is a suffix of the rows before the run's middle, and a prefix of the rest. All the
// suffixes that hold a pair have the same pivot.
template <class State, class Suffix>
void sweep(const PairSweep& sweep, PairRule rule) {
  using Sums = typename State::Sums;
  if constexpr (std::is_same_v<Suffix, CovSuffix>) {
    rule.statistic = PairStatistic::kCov;
  }
  const auto [rows, line, run, shared, room, results, result_pitch, upcoming] = sweep;
  auto* suffixes = reinterpret_cast<Suffix*>(room);
  suffixes[0] = Suffix{};
  for (int64_t first = 0; first < line.output_count; first += run) {
    const int64_t end = smaller(first + run, line.output_count);
    const int64_t middle = line.end(first);
    const int64_t longest = middle - line.begin(first);
    for (int64_t column = 0; column < rows.width; column += kLanes<double>) {
      State head;
      for (int64_t length = 1; length <= longest; ++length) {
        head.absorb(pair_at(rows, middle - length, column));
        suffixes[length] = Suffix(head.sums);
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
        const State window = tail.joined({head.pivot, Sums(suffixes[middle - line.begin(output)])});
        store(results + output * result_pitch + column, rule.finish(window.sums));
      }
    }
  }
}

template <class State, class Suffix = typename State::Sums>
constexpr PairLoops kLoops{kLanes<double>, sizeof(State), clear<State>,
                           absorb<State>,  merge<State>,  sweep<State, Suffix>};

}  // namespace

template <Isa>
PairLoops pair_loops(PairStatistic statistic, bool is_scaled) {
  using Plain = Moments<V, Unscaled<V>>;
  if (is_scaled) {
    return kLoops<Moments<V, Scaled<V>>>;
  }
  return statistic == PairStatistic::kCov ? kLoops<Plain, CovSuffix> : kLoops<Plain>;
}

template PairLoops pair_loops<kIsa>(PairStatistic, bool);

}  // namespace evox_ops::cpu
