#include "cpu/rolling/loops.h"

#include "cpu/base/spread.h"
#include "cpu/base/transpose.h"
#include "cpu/window/passes/pass_loops.h"

namespace evox_ops::cpu {
namespace {

template <class R, class T>
void lift(States states, const void* elements, int64_t count, const Rolling& rolling) {
  for_lanes<T>(count, [=, ends = StatisticEnds<R, T>(rolling)]<class V>(int64_t i) {
    const auto indices =
        R::kIndexed ? load<Signed<V>>(states.field(1) + i * sizeof(T)) : Signed<V>{};
    store_state(states, i, ends.lift(load<V>(static_cast<const T*>(elements) + i), indices));
  });
}

template <class R, class T>
void finish(void* results, ConstStates states, int64_t count, const Rolling& rolling) {
  for_lanes<T>(count, [=, ends = StatisticEnds<R, T>(rolling)]<class V>(int64_t i) {
    store(static_cast<T*>(results) + i, ends.template finish<V>(load_state<R, V>(states, i)));
  });
}

// A state that takes in one vector of each row, going up or down.
template <class R, class T>
struct Scan {
  using V = Vector<T>;

  typename R::template State<V> state;
  const T* next;
  Signed<V> index;
  // The part of a sum that has been set aside, so that no chain of additions is long.
  V settled{};

  EVOX_INLINE void absorb(const StatisticEnds<R, T>& ends, int64_t pitch, int direction) {
    keep_loop_scalar();
    const int64_t step = direction * pitch;
    state = ends.absorb(state, load<V>(direction > 0 ? next : next + step), index);
    next += step;
    if constexpr (R::kIndexed) {
      index += direction;
    }
  }

  // Calls `step(i)`, which takes in a row, for each i below `count`.
  template <class Step>
  EVOX_INLINE void repeat(int64_t count, const Step& step) {
    constexpr int64_t kBlock = R::kSums ? kLongestChain / 2 : INT32_MAX;
    for (int64_t done = 0; done < count;) {
      if constexpr (R::kSums) {
        settled += state.value;
        state.value = V{};
      }
      for (const int64_t end = smaller(done + kBlock, count); done < end; ++done) {
        step(done);
      }
    }
  }

  EVOX_INLINE auto total() const {
    auto whole = state;
    if constexpr (R::kSums) {
      whole.value += settled;
    }
    return whole;
  }
};

// Only an indexed reducer's are sure to fit.
template <class R, class T>
EVOX_INLINE Signed<Vector<T>> indices_of(const Chunks& chunks, int64_t row) {
  if constexpr (R::kIndexed) {
    return iota<Signed<Vector<T>>>() * static_cast<Signed<T>>(chunks.lane_step) +
           static_cast<Signed<T>>(chunks.first_index + row);
  } else {
    return Signed<Vector<T>>{};
  }
}

// The last vector overlaps its neighbour, here and below.
template <class R, class T>
void total(ChunkStates totals, const Chunks& chunk, const Rolling& rolling) {
  const StatisticEnds<R, T> ends(rolling);
  for (int64_t next = 0; next < chunk.width; next += kLanes<T>) {
    const int64_t column = smaller(next, chunk.width - kLanes<T>);
    Scan<R, T> scan{R::template identity<Vector<T>>(),
                    reinterpret_cast<const T*>(chunk.rows) + column, indices_of<R, T>(chunk, 0)};
    scan.repeat(chunk.length, [&](int64_t /*row*/) { scan.absorb(ends, chunk.pitch, 1); });
    store_state(totals.states, column * totals.step, scan.total());
  }
}

// The scans of sweep.h, with `lift` and `finish` in the same loops.
template <class R, class T>
void sweep_chunks(const ChunkWindows& windows, const Rolling& rolling) {
  using V = Vector<T>;
  using State = typename R::template State<V>;
  const StatisticEnds<R, T> ends(rolling);
  // Copies, which the stores cannot change.
  const Chunks heads = windows.heads;
  const int64_t lead = windows.lead;
  const ChunkStates gaps = windows.gaps;
  std::byte* const results = windows.results;
  const int64_t result_step = windows.result_pitch * int64_t{sizeof(T)};
  const std::byte* const upcoming[] = {windows.upcoming[0], windows.upcoming[1]};
  auto* suffixes = reinterpret_cast<State*>(windows.suffixes);
  for (int64_t top = 0; top < heads.count * heads.length; top += heads.length) {
    for (int64_t next = 0; next < heads.width; next += kLanes<T>) {
      const int64_t column = smaller(next, heads.width - kLanes<T>);
      const int64_t offset = top * heads.pitch + column;
      Scan<R, T> suffix{
          R::template identity<V>(),
          reinterpret_cast<const T*>(heads.rows) + offset + heads.length * heads.pitch,
          indices_of<R, T>(heads, top + heads.length - 1)};
      suffix.repeat(heads.length, [&](int64_t taken) {
        suffix.absorb(ends, heads.pitch, -1);
        suffixes[heads.length - 1 - taken] = suffix.total();
      });
      Scan<R, T> prefix{gaps.states.value != nullptr
                            ? load_state<R, V>(gaps.states, column * gaps.step)
                            : R::template identity<V>(),
                        reinterpret_cast<const T*>(windows.tails) + offset,
                        indices_of<R, T>(heads, top + windows.window - lead)};
      prefix.repeat(lead, [&](int64_t /*row*/) { prefix.absorb(ends, heads.pitch, 1); });
      int64_t bytes = top * result_step + column * int64_t{sizeof(T)};
      prefix.repeat(heads.length, [&](int64_t row) {
        prefetch(upcoming[0], bytes);
        prefetch(upcoming[1], bytes);
        store(results + bytes, ends.template finish<V>(R::combine(prefix.total(), suffixes[row])));
        prefix.absorb(ends, heads.pitch, 1);
        bytes += result_step;
      });
    }
  }
}

template <class R, class T>
void fold_directly(
    void* results, const void* elements, int64_t pitch, Extent extent, const Rolling& rolling) {
  for_lanes<T>(extent.columns, [=, ends = StatisticEnds<R, T>(rolling)]<class V>(int64_t i) {
    const T* column = static_cast<const T*>(elements) + i;
    typename R::template State<V> state;
    if constexpr (std::is_same_v<R, reducers::CountedVariance>) {
      state = spread_of_numbers<V>(column, pitch, extent.rows);
    } else {
      state = ends.lift(load<V>(column), Signed<V>{});
      for (int64_t row = 1; row < extent.rows; ++row) {
        keep_loop_scalar();
        state = ends.absorb(state, load<V>(column + row * pitch), Signed<V>{});
      }
    }
    store(static_cast<T*>(results) + i, ends.template finish<V>(state));
  });
}

template <class T>
void to_lanes(void* lanes, const void* rows, int64_t pitch, int64_t length) {
  rows_to_lanes(static_cast<T*>(lanes), kLanes<T>, static_cast<const T*>(rows), pitch, length);
}

template <class T>
void to_rows(void* rows, int64_t pitch, const void* lanes, int64_t length) {
  lanes_to_rows(static_cast<T*>(rows), pitch, static_cast<const T*>(lanes), length);
}

template <class Integer>
void write_integers(int64_t* __restrict target,
                    int64_t target_pitch,
                    SourceRows source,
                    Extent extent,
                    Renumbering renumbering) {
  const auto* from = reinterpret_cast<const Integer*>(source.first.value);
  for (int64_t row = 0; row < extent.rows; ++row, target += target_pitch, from += source.pitch) {
    int64_t offset = renumbering.offset;
    for (int64_t i = 0; i < extent.columns; ++i, offset += renumbering.column_step) {
      const int64_t integer = from[i];
      // All ones where it is negative.
      target[i] = (integer * renumbering.scale + offset) | (from[i] >> (8 * sizeof(Integer) - 1));
    }
  }
}

}  // namespace

template <Isa>
StatisticLoops statistic_loops(Statistic statistic, DType accumulator) {
  return visit_statistic(statistic, accumulator, []<class R, class T>() {
    StatisticLoops loops{};
    loops.states.passes = kPassLoops<R, T>;
    loops.states.scalar_sweep = sweep_by<R, T, 1, /*kMaySlide=*/false>;
    loops.states.fields = reducers::kFieldCount<R>;
    loops.lift = lift<R, T>;
    loops.finish = finish<R, T>;
    if constexpr (kIsFloat<T>) {
      loops.total = total<R, T>;
      loops.sweep = sweep_chunks<R, T>;
      if constexpr (!R::kIndexed) {
        loops.fold_directly = fold_directly<R, T>;
      }
      loops.rows_to_lanes = to_lanes<T>;
      loops.lanes_to_rows = to_rows<T>;
      loops.write_integers = write_integers<Signed<T>>;
    }
    return loops;
  });
}

template StatisticLoops statistic_loops<kIsa>(Statistic, DType);

}  // namespace evox_ops::cpu
