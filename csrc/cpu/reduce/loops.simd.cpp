#include "cpu/reduce/loops.h"

#include "cpu/base/merge.h"
#include "cpu/reduce/column_loops.h"
#include "cpu/reduce/row_loops.h"

namespace evox_ops::cpu {
namespace {

// These cost so little that a pass to widen 16-bit floats would take longer than the fold.
template <class R, class T>
constexpr bool kWidensAsItReads =
    std::is_same_v<T, float> &&
    (std::is_base_of_v<reducers::Additive<R>, R> || std::is_base_of_v<reducers::Average, R>);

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
  if constexpr (std::is_base_of_v<reducers::Average, R>) {
    loops.fold_rows = mean_of_rows<R, Stored>;
  } else {
    loops.fold_rows = fold_rows<R, Stored>;
  }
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
  } else if constexpr (std::is_same_v<T, double> &&
                       (std::is_same_v<R, reducers::Sum> || std::is_same_v<R, reducers::Average>)) {
    if (stored == DType::kInt64) {
      fold_with<R, RealInt64>(loops, stored);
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
  } else if constexpr (std::is_same_v<Fold, reducers::Variance>) {
    loops.fold_rows = spread_of_rows<T>;
  } else if constexpr (std::is_base_of_v<reducers::Average, Fold>) {
    fold_with<Fold, T>(loops, accumulator);
    widen_while_reading<Fold, T>(loops, stored);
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

extern template ReduceLoops reduce_loops<Isa::kAvx2>(Reduction, DType, DType, bool);

template <Isa>
ReduceLoops reduce_loops(Reduction reduction, DType accumulator, DType stored, bool skips_nan) {
  return visit_reduction(reduction, accumulator, skips_nan, [=]<class R, class T>() {
    // Loads bound a plain fold, and an unaligned one of 64 bytes always splits a cache line.
    if constexpr (kIsa == Isa::kAvx512 && reducers::kFieldCount<R> == 1) {
      return reduce_loops<Isa::kAvx2>(reduction, accumulator, stored, skips_nan);
    } else {
      return loops_of<R, T>(accumulator, stored, skips_nan);
    }
  });
}

template ReduceLoops reduce_loops<kIsa>(Reduction, DType, DType, bool);

}  // namespace evox_ops::cpu
