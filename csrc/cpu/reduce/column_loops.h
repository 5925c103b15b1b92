// Folds each column of a leaf, with vectors across the outputs. Each file that includes this has a
// copy of its own, for its instruction set.
#pragma once

#include "cpu/reduce/batch.h"

namespace evox_ops::cpu {
namespace {  // NOLINT(*-namespaces): see above

// A vector's share of what follows the kRows from `top` on. Rows that adjoin are fetched as one
// stream, which on AMD's processors is up to twice as fast as one for each.
template <int kRows, int kWidth, class T>
EVOX_INLINE void prefetch_next_sweep(const T* top,
                                     const Leaf& leaf,
                                     int64_t column,
                                     bool prefetches_streams) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t pitch = leaf.pitch * kSize;
  const bool follows_each_row = prefetches_streams && pitch >= kPrefetchBytes;
  if (!follows_each_row && leaf.pitch == leaf.extent.columns) {
    const int64_t ahead = larger<int64_t>(kRows * pitch, kPrefetchBytes) + column * kRows * kSize;
#pragma GCC unroll 8
    for (int byte = 0; byte < kSize * kRows * kWidth; byte += kCacheLineBytes) {
      prefetch(top, ahead + byte);
    }
  } else {
    // After a leaf of few rows, the next tile goes on along the same ones.
    const int64_t ahead = !follows_each_row && leaf.extent.rows / 2 > kRows ? kRows * pitch : 512;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      prefetch(top + column, ahead + row * pitch);
    }
  }
}

// Folds kRows rows from `first` on into the columns' states.
template <class R, class T, int kRows>
EVOX_INLINE void fold_sweep(States out, Leaf leaf, int64_t first) {
  const T* top = static_cast<const T*>(leaf.data) + first * leaf.pitch;
  const bool prefetches_streams = prefetches_each_stream();
  for_lanes<Widened<T>>(leaf.extent.columns, [=]<class V>(int64_t column) {
    if constexpr (kLaneCount<V> > 1) {
      prefetch_next_sweep<kRows, kLaneCount<V>>(top, leaf, column, prefetches_streams);
    }
    const State<R, V> state = fold_batch<R, V, kRows, 1>(top + column, leaf.pitch, first);
    store_state(out, column, first > 0 ? append<R>(load_state<R, V>(out, column), state) : state);
  });
}

// The same for all the rows from `first` on, which are fewer.
template <class R, class T>
EVOX_INLINE void fold_last_sweep(States out, Leaf leaf, int64_t first) {
  for_lanes<Widened<T>>(leaf.extent.columns, [=]<class V>(int64_t column) {
    const auto state_of = [=](int64_t row) {
      return fold_batch<R, V, 1, 0>(static_cast<const T*>(leaf.data) + row * leaf.pitch + column, 0,
                                    row);
    };
    State<R, V> state = first > 0 ? load_state<R, V>(out, column) : state_of(0);
    for (int64_t row = larger<int64_t>(first, 1); row < leaf.extent.rows; ++row) {
      keep_loop_scalar();
      state = append<R>(state, state_of(row));
    }
    store_state(out, column, state);
  });
}

// Sweeps across the columns with a few rows at a time: so few that the L1 cache holds them and
// the states, even if a power-of-two pitch puts them all in one of its sets.
template <class R, class T>
void fold_columns(States out, const Leaf& leaf) {
  constexpr int kRows = kFoldsWholeBatches<R> ? 8 : 4;
  int64_t first = 0;
  for (; first + kRows <= leaf.extent.rows; first += kRows) {
    fold_sweep<R, T, kRows>(out, leaf, first);
  }
  // A loop over so few rows would cost a cheap reducer more than its work.
  if constexpr (kIsTuned && reducers::kFieldCount<R> == 1) {
    if (first + 2 <= leaf.extent.rows) {
      fold_sweep<R, T, 2>(out, leaf, first);
      first += 2;
    }
    if (first < leaf.extent.rows) {
      fold_sweep<R, T, 1>(out, leaf, first);
    }
  } else if (first < leaf.extent.rows) {
    fold_last_sweep<R, T>(out, leaf, first);
  }
  if constexpr (R::kIndexed) {
    for_lanes<T>(leaf.extent.columns, [out, leaf]<class V>(int64_t column) {
      store_state(out, column, locate<R>(load_state<R, V>(out, column), leaf));
    });
  }
}

}  // namespace
}  // namespace evox_ops::cpu
