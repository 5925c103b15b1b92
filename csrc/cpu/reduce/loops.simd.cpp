#include "cpu/reduce/loops.h"

#include "cpu/base/intrinsics.h"
#include "cpu/base/merge.h"

namespace evox_ops::cpu {
namespace {

template <class R, class V>
using State = typename R::template State<V>;

// The accumulator's type, for elements that are stored as this one.
template <class Stored>
using Widened = std::conditional_t<kIs16BitFloat<Stored>, float, Stored>;

// Joins the state of some elements with that of later ones.
template <class R, class S>
EVOX_INLINE S append(S state, S later) {
  if constexpr (R::kIndexed) {
    return R::append(state, later);
  } else {
    return R::combine(state, later);
  }
}

// Sums of distances from the largest number need one division, where merging needs one for each
// element. Among so few numbers, their cancellation costs at most a digit.
template <class V, int kCount>
EVOX_INLINE State<reducers::CountedVariance, V> spread_of_numbers(const Element<V>* data,
                                                                  int64_t step) {
  V pivot = splat<V>(kLowest<Element<V>>);
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) {
    pivot = larger(pivot, load<V>(data + i * step));
  }
  V count{};
  V sum{};
  V squares{};
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) {
    const V x = load<V>(data + i * step);
    const V distance = x == x ? x - pivot : V{};
    count += reducers::count_of(x);
    sum += distance;
    squares += distance * distance;
  }
  const V offset = sum / larger(count, splat<V>(1));
  return {squares - sum * offset, pivot, offset, count};
}

// The state of kCount vectors that lie `step` elements apart and whose positions rise from
// `position` by kRise. Batches do not depend on each other, so the processor overlaps them.
template <class R, class V, int kCount, int kRise, class Stored>
EVOX_INLINE State<R, V> fold_batch(const Stored* data, int64_t step, int64_t position) {
  using Index = Element<Signed<V>>;
  State<R, V> state = R::lift(load_widened<V>(data), Signed<V>{});
  if constexpr (std::is_same_v<R, reducers::LogSumExp> && kCount > 1) {
    // Finding the largest first spares each element the rescaling of a sum.
#pragma GCC unroll 8
    for (int i = 1; i < kCount; ++i) {
      state.value = larger(state.value, load<V>(data + i * step));
    }
    state.extra = R::power(load<V>(data), state.value);
#pragma GCC unroll 8
    for (int i = 1; i < kCount; ++i) {
      state.extra += R::power(load<V>(data + i * step), state.value);
    }
  } else if constexpr (std::is_same_v<R, reducers::CountedVariance> && kCount > 1) {
    state = spread_of_numbers<V, kCount>(data, step);
  } else if constexpr (!R::kIndexed && kCount > 2) {
    // A tree's operations wait less for one another than a chain's.
    constexpr int kHalf = kCount / 2;
    state =
        R::combine(fold_batch<R, V, kHalf, kRise>(data, step, position),
                   fold_batch<R, V, kCount - kHalf, kRise>(data + kHalf * step, step, position));
  } else {
#pragma GCC unroll 8
    for (int i = 1; i < kCount; ++i) {
      state = append<R>(state, R::lift(load_widened<V>(data + i * step),
                                       splat<Signed<V>>(static_cast<Index>(int64_t{i} * kRise))));
    }
  }
  if constexpr (R::kIndexed) {
    state.extra += static_cast<Index>(position);
  }
  return state;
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
    const ConstStates lanes{reinterpret_cast<const std::byte*>(&state), sizeof(V)};
    return combine_lanes<R, Half>(
        R::combine(load_state<R, Half>(lanes, 0), load_state<R, Half>(lanes, kLaneCount<Half>)));
  }
}

constexpr int kBatchVectors = 8;

// These go over a batch twice, and then pay once for a costly `combine`.
template <class R>
constexpr bool kFoldsWholeBatches =
    std::is_same_v<R, reducers::LogSumExp> || std::is_same_v<R, reducers::CountedVariance>;

template <class T>
constexpr int64_t kBatch = int64_t{kBatchVectors} * kLanes<T>;

// Keeps memory busy while a costly reducer computes. A cheap one is up to 15% faster without.
EVOX_INLINE void prefetch_batch(const void* batch) {
#pragma GCC unroll 8
  for (int byte = 0; byte < kBatchVectors * kVectorBytes; byte += kCacheLineBytes) {
    prefetch(batch, kPrefetchBytes + byte);
  }
}

// A float sum takes this many batches as one term, which keeps its chains of additions short.
constexpr int kBlockBatches = 16;

template <class R, class T>
constexpr bool kSumsInBlocks =
    std::is_floating_point_v<T> && reducers::kFieldCount<R> == 1 && requires { requires R::kSums; };

template <class R, class Stored, class T = Widened<Stored>>
EVOX_INLINE State<R, Vector<T>> fold_block(const Stored* data) {
  auto state = R::template identity<Vector<T>>();
#pragma GCC unroll 1
  for (int64_t i = 0; i < kBlockBatches * kBatch<T>; i += kBatch<T>) {
    state = R::combine(state, fold_batch<R, Vector<T>, kBatchVectors, 0>(data + i, kLanes<T>, 0));
  }
  return state;
}

// Folds elements [begin, end) of a row, at least one.
template <class R, class Stored, class T = Widened<Stored>>
EVOX_INLINE State<R, T> fold_run(const Stored* row, int64_t begin, int64_t end) {
  using V = Vector<T>;
  constexpr int kStep = kLanes<T>;
  State<R, T> result = fold_batch<R, T, 1, 0>(row + begin, 0, begin);
  int64_t i = begin + 1;
  if (end - begin >= kStep) {
    // Lanes hold the position of their vector, and get their own offset at the end. The first
    // vector may be taken twice by an indexed reducer, which is harmless.
    State<R, V> state =
        R::kIndexed ? fold_batch<R, V, 1, 0>(row + begin, 0, begin) : R::template identity<V>();
    i = begin;
    if constexpr (kSumsInBlocks<R, T>) {
      for (; i + kBlockBatches * kBatch<T> <= end; i += kBlockBatches * kBatch<T>) {
        state = R::combine(state, fold_block<R>(row + i));
      }
    }
    for (; i + kBatch<T> <= end; i += kBatch<T>) {
      if constexpr (R::kIndexed || kFoldsWholeBatches<R> || reducers::kIsCounted<R>) {
        prefetch_batch(row + i);
      }
      state = append<R>(state, fold_batch<R, V, kBatchVectors, kStep>(row + i, kStep, i));
    }
#pragma GCC unroll 1
    for (; i + kStep <= end; i += kStep) {
      state = append<R>(state, fold_batch<R, V, 1, 0>(row + i, 0, i));
    }
    if constexpr (R::kIndexed) {
      state.extra += iota<Signed<V>>();
    }
    result = combine_lanes<R, V>(state);
  }
#pragma GCC unroll 1
  for (; i < end; ++i) {
    keep_loop_scalar();
    result = append<R>(result, fold_batch<R, T, 1, 0>(row + i, 0, i));
  }
  return result;
}

template <class R, class T>
void fold_rows(States out, const Leaf& leaf) {
  const T* row = static_cast<const T*>(leaf.data);
  for (int64_t i = 0; i < leaf.extent.rows; ++i, row += leaf.pitch) {
    store_state(out, i, locate<R>(fold_run<R>(row, 0, leaf.extent.columns), leaf));
  }
}

// Adds the elements up beside the processor's own max or min, on execution units that those leave
// idle. Only if the sum is NaN can one of them have been.
template <class R>
struct Optimistic {
  template <class V>
  using State = reducers::Pair<V, V>;
  static constexpr bool kIndexed = false;

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {R::template identity<V>().value, V{}};
  }
  template <class V>
  static EVOX_INLINE State<V> lift(V x, Signed<V> /*index*/) {
    return {x, x};
  }
  template <class V>
  static EVOX_INLINE State<V> combine(State<V> a, State<V> b) {
    return {R::WithoutNan::apply(a.value, b.value), a.extra + b.extra};
  }
};

template <class R, class T>
void fold_rows_expecting_no_nan(States out, const Leaf& leaf) {
  const T* row = static_cast<const T*>(leaf.data);
  const int64_t length = leaf.extent.columns;
  for (int64_t i = 0; i < leaf.extent.rows; ++i, row += leaf.pitch) {
    const auto [best, sum] = fold_run<Optimistic<R>>(row, 0, length);
    store_state(out, i, sum == sum ? State<R, T>{best} : fold_run<R>(row, 0, length));
  }
}

// The best value of a row's whole batches, and where the first batch that holds it begins. It
// tracks no index within a batch, which makes it several times cheaper than the fold. -1 means that
// it cannot tell.
template <class R, class T>
EVOX_INLINE State<R, T> find_best_batch(const T* row, int64_t length) {
  using V = Vector<T>;
  using Values = typename R::Values;
  using Cheapest = std::conditional_t<Values::kSkipsNan, typename Values::WithoutNan, Values>;
  constexpr T kWorst = Values::template kWorst<T>;
  State<R, V> state{splat<V>(kWorst), Signed<V>{}};
  for (int64_t i = 0; i + kBatch<T> <= length; i += kBatch<T>) {
    prefetch_batch(row + i);
    V best = splat<V>(kWorst);
#pragma GCC unroll 8
    for (int vector = 0; vector < kBatchVectors; ++vector) {
      best = Cheapest::apply(best, load<V>(row + i + int64_t{vector} * kLanes<T>));
    }
    state = R::append(state, {best, splat<Signed<V>>(static_cast<Signed<T>>(i))});
  }
  const auto [value, begin] = combine_lanes<R, V>(state);
  // A batch of skipped NaNs looks like one of the worst number.
  return {value, Values::kSkipsNan && value == kWorst ? -1 : begin};
}

// The first element of the batch that ties with `best`.
template <class R, class T>
EVOX_INLINE State<R, T> find_in_batch(const T* row, int64_t begin, T best) {
  using V = Vector<T>;
  using Places = Signed<V>;
  auto found = splat<Places>(kBatch<T>);
#pragma GCC unroll 8
  for (int place = kBatch<T> - kLanes<T>; place >= 0; place -= kLanes<T>) {
    const auto ties = R::Values::holds(load<V>(row + begin + place), splat<V>(best));
    found = ties ? splat<Places>(place) : found;
  }
  const int64_t index =
      begin + combine_lanes<reducers::Min, Places>({found + iota<Places>()}).value;
  return {row[index], static_cast<Signed<T>>(index)};
}

template <class R, class T>
void pick_from_long_rows(States out, const Leaf& leaf) {
  const int64_t length = leaf.extent.columns;
  if (length < 4 * kBatch<T>) {
    fold_rows<R, T>(out, leaf);
    return;
  }
  const T* row = static_cast<const T*>(leaf.data);
  const int64_t tail = length - length % kBatch<T>;
  for (int64_t i = 0; i < leaf.extent.rows; ++i, row += leaf.pitch) {
    const auto [best, begin] = find_best_batch<R>(row, length);
    State<R, T> state = begin < 0 ? fold_run<R>(row, 0, tail) : find_in_batch<R>(row, begin, best);
    if (tail < length) {
      state = R::append(state, fold_run<R>(row, tail, length));
    }
    store_state(out, i, locate<R>(state, leaf));
  }
}

// A vector's share of what follows the kRows from `top` on. Rows that adjoin are fetched as one
// stream, which on AMD's processors is up to twice as fast as one for each.
template <int kRows, int kWidth, class T>
EVOX_INLINE void prefetch_next_sweep(const T* top, const Leaf& leaf, int64_t column) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t pitch = leaf.pitch * kSize;
  if (prefetches_each_stream() && pitch >= kPrefetchBytes) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      prefetch(top + column, row * pitch + kPrefetchBytes / 4);
    }
  } else if (leaf.pitch == leaf.extent.columns) {
    const int64_t ahead = larger<int64_t>(kRows * pitch, kPrefetchBytes) + column * kRows * kSize;
#pragma GCC unroll 8
    for (int byte = 0; byte < kSize * kRows * kWidth; byte += kCacheLineBytes) {
      prefetch(top, ahead + byte);
    }
  } else {
    // After a leaf of few rows, the next tile goes on along the same ones.
    const int64_t ahead = leaf.extent.rows / 2 > kRows ? kRows * pitch : 512;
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
  for_lanes<Widened<T>>(leaf.extent.columns, [=]<class V>(int64_t column) {
    if constexpr (kLaneCount<V> > 1) {
      prefetch_next_sweep<kRows, kLaneCount<V>>(top, leaf, column);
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

// These cost so little that a pass to widen 16-bit floats would take longer than the fold.
template <class R, class T>
constexpr bool kWidensAsItReads =
    std::is_same_v<T, float> &&
    (std::is_base_of_v<reducers::Additive<R>, R> || std::is_same_v<R, reducers::CountedSum>);

// The same goes for a pass to replace NaN.
struct SumOfNumbers : reducers::Additive<SumOfNumbers> {
  template <class V>
  static EVOX_INLINE V term(V x) {
    if constexpr (kLaneCount<V> == 1) {
      // A branch would be mispredicted.
      return bit_cast<V>(bit_cast<Signed<V>>(x) & -static_cast<Signed<V>>(x == x));
    } else {
      return x == x ? x : V{};
    }
  }
};

template <class R, class Stored>
void fold_with(ReduceLoops& loops, DType stored) {
  loops.fold_rows = fold_rows<R, Stored>;
  loops.fold_columns = fold_columns<R, Stored>;
  loops.reads = stored;
}

template <class R, class T>
void widen_while_reading(ReduceLoops& loops, DType stored) {
  if constexpr (kWidensAsItReads<R, T>) {
    if (stored == DType::kFloat16) {
      fold_with<R, Float16>(loops, stored);
    } else if (stored == DType::kBFloat16) {
      fold_with<R, BFloat16>(loops, stored);
    }
  }
}

template <class R, class T>
void finish(void* results, ConstStates states, int64_t count, Tally tally) {
  if (StatesAreResults<R> && results == states.value) {
    return;
  }
  const auto finish_lanes = [=]<class V>(int64_t i) {
    store(static_cast<T*>(results) + i, R::finish(load_state<R, V>(states, i), tally));
  };
  // Each of these states has degrees of freedom of its own, which are found in float64.
  if constexpr (std::is_base_of_v<reducers::CountedVariance, R>) {
    for (int64_t i = 0; i < count; ++i) {
      finish_lanes.template operator()<T>(i);
    }
  } else {
    for_lanes<T>(count, finish_lanes);
  }
}

template <class T>
[[gnu::noinline]] void replace_nan_with(T stand_in, T* target, const Leaf& leaf) {
  const Extent extent = leaf.pitch == leaf.extent.columns
                            ? Extent{1, leaf.extent.rows * leaf.extent.columns}
                            : leaf.extent;
  const T* row = static_cast<const T*>(leaf.data);
  for (int64_t i = 0; i < extent.rows; ++i, row += leaf.pitch, target += extent.columns) {
    for_lanes<T>(extent.columns, [=]<class V>(int64_t column) {
      prefetch(row + column, kPrefetchBytes);
      const V x = load<V>(row + column);
      if constexpr (kLaneCount<V> == 1) {
        // A branch would be mispredicted.
        const T choices[] = {stand_in, x};
        target[column] = choices[x == x ? 1 : 0];
      } else {
        store(target + column, x == x ? x : splat<V>(stand_in));
      }
    });
  }
}

template <class R, class T>
void replace_nan(void* target, const Leaf& leaf) {
  replace_nan_with(R::template identity<T>().value, static_cast<T*>(target), leaf);
}

template <class R, class T>
void mark_nan(States states, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    reinterpret_cast<Signed<T>*>(states.field(1))[i] = index_of_number(load_state<R, T>(states, i));
  }
}

template <class R, class T>
ReduceLoops loops_of(DType accumulator, DType stored, bool skips_nan) {
  using Fold = typename R::Fold;
  ReduceLoops loops{accumulator,           reducers::kFieldCount<R>, fold_rows<Fold, T>,
                    fold_columns<Fold, T>, merge<Fold, T>,           finish<R, T>};
  if constexpr (kSkipsByStandIn<R, T>) {
    loops.replace_nan = skips_nan ? replace_nan<Fold, T> : nullptr;
  } else if constexpr (kIsFloat<T> && R::kIndexed) {
    loops.mark_nan = mark_nan<Fold, T>;
  }
  if constexpr (!kIsTuned) {
    return loops;
  } else if constexpr (R::kIndexed) {
    loops.fold_rows = pick_from_long_rows<Fold, T>;
  } else if constexpr (kHasFloatLanes<T> &&
                       (std::is_same_v<R, reducers::Max> || std::is_same_v<R, reducers::Min>)) {
    loops.fold_rows = fold_rows_expecting_no_nan<R, T>;
  } else if (loops.replace_nan == nullptr) {
    widen_while_reading<Fold, T>(loops, stored);
  } else if constexpr (kIsFloat<T> && std::is_same_v<Fold, reducers::Sum>) {
    loops.replace_nan = nullptr;
    fold_with<SumOfNumbers, T>(loops, accumulator);
    widen_while_reading<SumOfNumbers, T>(loops, stored);
  }
  return loops;
}

}  // namespace

template <Isa>
ReduceLoops reduce_loops(Reduction reduction, DType accumulator, DType stored, bool skips_nan) {
  return visit_reduction(reduction, accumulator, skips_nan, [=]<class R, class T>() {
    if constexpr (kIsa == Isa::kAvx512 && reducers::kFieldCount<R> == 1) {
      return ReduceLoops{};
    } else {
      return loops_of<R, T>(accumulator, stored, skips_nan);
    }
  });
}

template ReduceLoops reduce_loops<kIsa>(Reduction, DType, DType, bool);

}  // namespace evox_ops::cpu
