// A reducer's PassLoops. Each file that includes this has a copy of its own, for its instruction
// set.
#pragma once

#include "cpu/base/merge.h"
#include "cpu/base/vector.h"
#include "cpu/window/loops.h"
#include "cpu/window/sweep.h"

namespace evox_ops::cpu {
namespace {  // NOLINT(*-namespaces): see above

// kTaps is the number of taps, or 0 if only `taps` knows it.
template <class R, class V, int kTaps>
EVOX_INLINE void fold_at(States target, ConstStates source, int64_t column, Taps taps) {
  auto state =
      kTaps == 0 && taps.count == 0 ? R::template identity<V>() : load_state<R, V>(source, column);
  const int64_t count = kTaps == 0 ? taps.count : kTaps;
  for (int64_t tap = 1; tap < count; ++tap) {
    if constexpr (kTaps == 0) {
      keep_loop_scalar();
    }
    const int64_t offset = tap * taps.step - (tap + 1 == count ? taps.overlap : 0);
    state = R::combine(state, load_state<R, V>(source, column + offset));
  }
  store_state(target, column, state);
}

template <class R, class T, int kTaps>
void fold_rows(TargetRows target, SourceRows source, Extent extent, Taps taps) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const States to = target.first.plus_bytes(row * target.pitch * int64_t{sizeof(T)});
    const ConstStates from = source.first.plus_bytes(row * source.pitch * int64_t{sizeof(T)});
    if constexpr (kTaps == 0) {
      for_lanes<T>(extent.columns,
                   [=]<class V>(int64_t i) { fold_at<R, V, 0>(to, from, i, taps); });
    } else {
      // The last vector overlaps its neighbour, and writes the same results again.
      const int64_t last = extent.columns - kLanes<T>;
      const std::byte* upcoming = taps.upcoming != nullptr ? taps.upcoming : to.value;
      const auto step = [&](int64_t column) __attribute__((always_inline)) {
        prefetch(upcoming, column * sizeof(T));
        fold_at<R, Vector<T>, kTaps>(to, from, column, taps);
      };
      // Unrolling doubles the code, and pays only for the cheapest steps.
      if constexpr (std::is_same_v<T, float> && reducers::kFieldCount<R> == 1) {
#pragma GCC unroll 2
        for (int64_t column = 0; column < last; column += kLanes<T>) {
          step(column);
        }
      } else {
        for (int64_t column = 0; column < last; column += kLanes<T>) {
          step(column);
        }
      }
      fold_at<R, Vector<T>, kTaps>(to, from, last, taps);
    }
  }
}

template <class R, class T>
[[gnu::noinline]] void fold(TargetRows target, SourceRows source, Extent extent, Taps taps) {
  auto* loop = fold_rows<R, T, 0>;
  if constexpr (kIsTuned) {
    if (extent.columns >= kLanes<T> && taps.count >= 2 && taps.count <= 4) {
      constexpr decltype(loop) kByTaps[] = {fold_rows<R, T, 2>, fold_rows<R, T, 3>,
                                            fold_rows<R, T, 4>};
      loop = kByTaps[taps.count - 2];
    }
  }
  loop(target, source, extent, taps);
}

// For rows of at least a vector.
template <class R, class T>
[[gnu::noinline]] void sweep(TargetRows target,
                             SourceRows source,
                             int64_t width,
                             const WindowLine& line) {
  // Only the commonest cases are worth the compile time of more loops.
  constexpr bool kIsCommon = kIsTuned && kHasFloatLanes<T> && reducers::kFieldCount<R> == 1;
  if constexpr (kIsCommon) {
    using Wide = Strip<R, Vector<T>, 8>;
    if (width >= Wide::kWidth && !(kRounds<R, T> && line.reach() > kSumBlock)) {
      sweep_strips<Wide, false, true>(target, source, width, line);
      return;
    }
  }
  sweep_one_strip_at_a_time<R, Vector<T>, kIsCommon || (kIsTuned && R::kIndexed)>(target, source,
                                                                                  width, line);
}

template <class R, class T>
constexpr PassLoops kPassLoops{kVectorBytes, fold<R, T>, sweep<R, T>, merge<R, T>};

}  // namespace
}  // namespace evox_ops::cpu
