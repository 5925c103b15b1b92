#include "cpu/window/loops.h"

#include "core/window/states.h"
#include "cpu/base/merge.h"
#include "cpu/base/vector.h"
#include "cpu/window/sweep.h"

namespace evox_ops::cpu {
namespace {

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

template <class R>
constexpr bool kPropagatesNan =
    std::is_same_v<R, reducers::Max> || std::is_same_v<R, reducers::Min>;
template <class Best>
constexpr bool kPropagatesNan<reducers::Arg<Best>> = kPropagatesNan<Best>;

template <class T>
bool has_nan(const void* elements, int64_t count) {
  Signed<Vector<T>> found{};
  for_lanes<T, /*kVectorsPerStep=*/4>(count, [&]<class V>(int64_t i) {
    const V x = load<V>(static_cast<const T*>(elements) + i);
    found |= x != x;
  });
  return is_any_set(found);
}

template <class R, class T>
constexpr PassLoops kPassLoops{kVectorBytes, fold<R, T>, sweep<R, T>, merge<R, T>};

// Bits do not depend on the width of an element, so the loops of bytes serve every width.
template <class R, int64_t kSize>
struct AsBytes {
  template <class Byte>
  static StateRows<Byte> scaled(StateRows<Byte> rows) {
    return {rows.first, rows.pitch * kSize};
  }
  static void fold(TargetRows target, SourceRows source, Extent extent, Taps taps) {
    kPassLoops<R, int8_t>.fold(
        scaled(target), scaled(source), {extent.rows, extent.columns * kSize},
        {taps.count, taps.step * kSize, taps.overlap * kSize, taps.upcoming});
  }
  static void sweep(TargetRows target, SourceRows source, int64_t width, const WindowLine& line) {
    kPassLoops<R, int8_t>.sweep(scaled(target), scaled(source), width * kSize, line);
  }
  static void merge(States target, ConstStates source, int64_t count) {
    kPassLoops<R, int8_t>.merge(target, source, count * kSize);
  }
};

template <class R, class T>
  requires(sizeof(T) > 1 && R::kAlgebra == Algebra::kBitwise)
constexpr PassLoops kPassLoops<R, T>{kVectorBytes, AsBytes<R, sizeof(T)>::fold,
                                     AsBytes<R, sizeof(T)>::sweep, AsBytes<R, sizeof(T)>::merge};

template <auto kFunction>
struct Identified {};

// Whether R's states are its elements and its results, so that neither needs a copy.
template <class R>
constexpr bool is_bare() {
  using reducers::Defaults;
  using State = reducers::Single<int32_t>;
  if constexpr (reducers::kFieldCount<R> == 1 && std::is_same_v<R, typename R::Fold>) {
    return std::is_same_v<Identified<&R::template term<int32_t>>,
                          Identified<&Defaults::term<int32_t>>> &&
           requires {
             requires std::is_same_v<Identified<&R::template finish<State>>,
                                     Identified<&Defaults::finish<State>>>;
           };
  }
  return false;
}

template <class R, class T>
void lift(States states, const void* elements, int64_t first, int64_t count) {
  for_lanes<T>(count, [=]<class V>(int64_t i) {
    const auto indices = iota<Signed<V>>() + static_cast<Signed<T>>(first + i);
    store_state(states, i, R::lift(load<V>(static_cast<const T*>(elements) + i), indices));
  });
}

template <class R, class T>
void finish(States states, const void* init, int64_t count) {
  for_lanes<T>(count, [states, value = load<T>(init)]<class V>(int64_t i) {
    store_state(states, i, finish_window<R>(load_state<R, V>(states, i), splat<V>(value)));
  });
}

template <class T>
void finish_exp_sums(States states, const void* shifts, int64_t count) {
  for_lanes<T>(count, [=]<class V>(int64_t i) {
    store(reinterpret_cast<T*>(states.value) + i,
          finish_exp_sum(load_state<reducers::LogSumExp, V>(states, i),
                         load<V>(static_cast<const T*>(shifts) + i)));
  });
}

template <class R, class T>
bool is_identity(const void* value) {
  return load<Signed<T>>(value) == bit_cast<Signed<T>>(R::template identity<T>().value);
}

}  // namespace

template <class Reducer>
template <Isa>
WindowLoops LoopsOf<Reducer>::on(bool has_picks, DType accumulator) {
  WindowLoops loops = visit_states<Reducer>(has_picks, accumulator, []<class R, class T>() {
    WindowLoops own{
        .passes = kPassLoops<R, T>, .finish = finish<R, T>, .fields = reducers::kFieldCount<R>};
    if constexpr (is_bare<R>()) {
      own.is_identity = is_identity<R, T>;
    } else {
      own.lift = lift<R, T>;
    }
    if constexpr (kIsTuned && kHasFloatLanes<T> && kPropagatesNan<R>) {
      own.has_nan = has_nan<T>;
      own.passes_without_nan = kPassLoops<typename R::WithoutNan, T>;
    }
    if constexpr (std::is_same_v<R, reducers::LogSumExp>) {
      own.finish_exp_sums = finish_exp_sums<T>;
    }
    return own;
  });
  loops.scalar_sweep = scalar_sweep(has_picks, accumulator);
  return loops;
}

#define EVOX_INSTANTIATE(R) template WindowLoops LoopsOf<reducers::R>::on<kIsa>(bool, DType);
EVOX_FOR_EACH_WINDOW_REDUCER(EVOX_INSTANTIATE)

}  // namespace evox_ops::cpu
