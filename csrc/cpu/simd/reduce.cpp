#include "cpu/simd/reduce.h"

#include "cpu/simd/vector.h"

namespace evox_ops::cpu {
namespace {

template <class R, class V>
using State = typename R::template State<V>;

// Folds in elements that come after all those in `state`.
template <class R, class V>
EVOX_INLINE State<R, V> append(State<R, V> state, V x, Signed<V> position) {
  if constexpr (R::kIndexed) {
    return R::append(state, R::lift(x, position));
  } else {
    return R::combine(state, R::lift(x, position));
  }
}

// The state to append to, given the first elements. An indexed state must start from a real
// element, since one that ties with the identity would never replace it.
template <class R, class V>
EVOX_INLINE State<R, V> start(V first, Signed<V> position) {
  return R::kIndexed ? R::lift(first, position) : R::template identity<V>();
}

// Turns positions within the leaf into indices.
template <class R, class S>
EVOX_INLINE S locate(S state, const Leaf& leaf) {
  if constexpr (R::kIndexed) {
    using Index = Element<decltype(state.extra)>;
    state.extra =
        state.extra * static_cast<Index>(leaf.index_step) + static_cast<Index>(leaf.first_index);
  }
  return state;
}

template <class R, class V>
EVOX_INLINE State<R, Element<V>> combine_lanes(State<R, V> state) {
  if constexpr (kLaneCount<V> == 1) {
    return state;
  } else {
    using Half = Lanes<Element<V>, kLaneCount<V> / 2>;
    const auto* value = reinterpret_cast<const std::byte*>(&state.value);
    ConstStates lanes{value, value};
    if constexpr (reducers::kIsPair<R>) {
      lanes.extra = reinterpret_cast<const std::byte*>(&state.extra);
    }
    return combine_lanes<R, Half>(
        R::combine(load_state<R, Half>(lanes, 0), load_state<R, Half>(lanes, kLaneCount<Half>)));
  }
}

template <class R, class T>
EVOX_INLINE State<R, T> fold_row(const T* row, int64_t length) {
  using V = Vector<T>;
  using Index = Signed<T>;
  constexpr Index kStep = kLanes<T>;
  State<R, T> result = start<R>(row[0], Index{0});
  int64_t i = 0;
  if (length >= kStep) {
    // Lanes hold the position of their vector, and get their own offset at the end.
    Signed<V> position{};
    State<R, V> state = start<R>(load<V>(row), position);
    if (length >= 4 * kStep) {
      State<R, V> chains[4] = {state, state, state, state};
      for (; i + 4 * kStep <= length; i += 4 * kStep) {
#pragma GCC unroll 4
        for (int chain = 0; chain < 4; ++chain, position += kStep) {
          chains[chain] = append<R>(chains[chain], load<V>(row + i + chain * kStep), position);
        }
      }
      state = R::combine(R::combine(chains[0], chains[1]), R::combine(chains[2], chains[3]));
    }
    for (; i + kStep <= length; i += kStep, position += kStep) {
      state = append<R>(state, load<V>(row + i), position);
    }
    if constexpr (R::kIndexed) {
      state.extra += iota<Signed<V>>();
    }
    result = combine_lanes<R, V>(state);
  }
  for (; i < length; ++i) {
    result = append<R>(result, row[i], static_cast<Index>(i));
  }
  return result;
}

template <class R, class T>
void fold_rows(States out, const Leaf& leaf) {
  const T* row = static_cast<const T*>(leaf.data);
  for (int64_t i = 0; i < leaf.extent.rows; ++i, row += leaf.pitch) {
    store_state(out, i, locate<R>(fold_row<R>(row, leaf.extent.columns), leaf));
  }
}

// Sweeps across the columns with a few rows at a time: few enough for the prefetcher to follow.
template <class R, class T>
void fold_columns(States out, const Leaf& leaf) {
  constexpr int64_t kRowsPerSweep = 8;
  const Leaf block = leaf;  // a copy, which stores cannot alias
  for (int64_t first = 0; first < block.extent.rows; first += kRowsPerSweep) {
    const int64_t rows = smaller(kRowsPerSweep, block.extent.rows - first);
    const T* top = static_cast<const T*>(block.data) + first * block.pitch;
    for_lanes<T>(block.extent.columns, [=]<class V>(int64_t column) {
      const T* at = top + column;
      auto position = splat<Signed<V>>(static_cast<Signed<T>>(first));
      State<R, V> state = R::lift(load<V>(at), position);
      const auto append_row = [&] {
        at += block.pitch;
        position += 1;
        state = append<R>(state, load<V>(at), position);
      };
      if (kLaneCount<V> > 1 && rows == kRowsPerSweep) {
#pragma GCC unroll 8
        for (int64_t row = 1; row < kRowsPerSweep; ++row) {
          append_row();
        }
      } else {
        for (int64_t row = 1; row < rows; ++row) {
          append_row();
        }
      }
      if (first > 0) {
        if constexpr (R::kIndexed) {
          state = R::append(load_state<R, V>(out, column), state);
        } else {
          state = R::combine(load_state<R, V>(out, column), state);
        }
      }
      store_state(out, column, first + rows == block.extent.rows ? locate<R>(state, block) : state);
    });
  }
}

template <class R, class T>
void merge(States into, ConstStates other, int64_t count) {
  for_lanes<T>(count, [=]<class V>(int64_t i) {
    store_state(into, i, R::combine(load_state<R, V>(into, i), load_state<R, V>(other, i)));
  });
}

template <class R, class T>
void finish(States states, int64_t count, int64_t elements_per_state) {
  for (int64_t i = 0; i < count; ++i) {
    reinterpret_cast<T*>(states.value)[i] =
        R::finish(load_state<R, T>(states, i), elements_per_state);
  }
}

}  // namespace

template <Isa>
ReduceLoops reduce_loops(Reduction reduction, DType accumulator) {
  return visit_reduction(reduction, accumulator, []<class R, class T>() {
    using Fold = typename R::Fold;
    return ReduceLoops{fold_rows<Fold, T>, fold_columns<Fold, T>, merge<Fold, T>, finish<R, T>};
  });
}

template ReduceLoops reduce_loops<kIsa>(Reduction, DType);

}  // namespace evox_ops::cpu
