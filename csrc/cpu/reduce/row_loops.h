// Folds each row of a leaf, with vectors along the reduced dim. Each file that includes this has a
// copy of its own, for its instruction set.
#pragma once

#include "cpu/reduce/batch.h"

namespace evox_ops::cpu {
namespace {  // NOLINT(*-namespaces): see above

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
    if constexpr (std::is_same_v<Stored, RealInt64>) {
      prefetch_batch(data + i);
    }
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
[[gnu::noinline]] void fold_rows(States out, const Leaf& leaf) {
  const T* row = static_cast<const T*>(leaf.data);
  for (int64_t i = 0; i < leaf.extent.rows; ++i, row += leaf.pitch) {
    store_state(out, i, locate<R>(fold_run<R>(row, 0, leaf.extent.columns), leaf));
  }
}

// The sum of `term(x)` over a row of at least a vector.
template <class T, class Term>
EVOX_INLINE T sum_of_terms(const T* row, int64_t length, const Term& term) {
  using V = Vector<T>;
  constexpr int64_t kStep = kLanes<T>;
  V even{};
  V odd{};
  int64_t i = 0;
  for (; i + 2 * kStep <= length; i += 2 * kStep) {
    even += term(load<V>(row + i));
    odd += term(load<V>(row + i + kStep));
  }
  if (i + kStep <= length) {
    even += term(load<V>(row + i));
  }
  // The last vector overlaps its neighbour.
  const auto is_new = iota<Signed<V>>() >= static_cast<Signed<T>>(kStep - length % kStep);
  odd += is_new ? term(load<V>(row + length - kStep)) : V{};
  return fold_lanes(even + odd, [](auto a, auto b) { return a + b; });
}

// A short row is read twice, for its mean and then its deviations. Merging states would cost a
// division for each halving of the lanes, and for each element left over.
template <class T>
void spread_of_rows(States out, const Leaf& leaf) {
  constexpr int64_t kMostBytes = 2048;
  const int64_t length = leaf.extent.columns;
  if (length < kLanes<T> || length * int64_t{sizeof(T)} > kMostBytes) {
    fold_rows<reducers::Variance, T>(out, leaf);
    return;
  }
  const auto count = static_cast<T>(length);
  const T* row = static_cast<const T*>(leaf.data);
  for (int64_t i = 0; i < leaf.extent.rows; ++i, row += leaf.pitch) {
    const T pivot = row[0];
    const T offset = sum_of_terms(row, length, [=](auto x) { return x - pivot; }) / count;
    const T squares = sum_of_terms(row, length, [=](auto x) {
      const auto deviation = (x - pivot) - offset;
      return deviation * deviation;
    });
    store_state(out, i, State<reducers::Variance, T>{squares, pivot, offset, count});
  }
}

// A mean's bounds need only lie in the range, and hold it between them. If a row's first and last
// vectors have elements on both sides of its mean, that is its own bound, for the cost of a sum.
template <class R, class Stored, class T = Widened<Stored>>
void mean_of_rows(States out, const Leaf& leaf) {
  using V = Vector<T>;
  constexpr bool kSkips = reducers::kIsCounted<R>;
  const int64_t length = leaf.extent.columns;
  if (length < kLanes<T>) {
    fold_rows<R, Stored>(out, leaf);
    return;
  }
  const auto* row = static_cast<const Stored*>(leaf.data);
  for (int64_t i = 0; i < leaf.extent.rows; ++i, row += leaf.pitch) {
    const auto total =
        fold_run<std::conditional_t<kSkips, reducers::CountedSum, reducers::Sum>>(row, 0, length);
    State<R, T> state = R::template identity<T>();
    state.value = total.value;
    T mean = total.value / static_cast<T>(length);
    if constexpr (kSkips) {
      state.count = total.count;
      mean = total.value / total.count;
    }
    const V first = load_widened<V>(row);
    const V last = load_widened<V>(row + length - kLanes<T>);
    if (sign_bits(smaller(first, last) <= mean) != 0 &&
        sign_bits(larger(first, last) >= mean) != 0) {
      state.low = state.high = mean;
    } else if (wrapping_abs(mean) < kHighest<T>) {
      fold_rows<R, Stored>(out.plus_bytes(i * int64_t{sizeof(T)}), {row, 0, {1, length}, 0, 0});
      continue;
    }
    store_state(out, i, state);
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

}  // namespace
}  // namespace evox_ops::cpu
