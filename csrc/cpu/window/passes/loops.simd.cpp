#include "cpu/window/passes/loops.h"

#include "core/window/states.h"
#include "cpu/window/passes/pass_loops.h"

namespace evox_ops::cpu {
namespace {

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

// Whether R's states are its elements and its results, so that neither needs a copy.
template <class R>
constexpr bool is_bare() {
  if constexpr (StatesAreResults<R>) {
    return std::is_same_v<Identified<&R::template term<int32_t>>,
                          Identified<&reducers::Defaults::term<int32_t>>>;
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

template <class R, class T>
void lift_with_weights(States states, int64_t count) {
  for_lanes<T>(count, [=]<class V>(int64_t i) {
    store_state(states, i,
                lift_weighted<R>(load<V>(states.value + i * sizeof(T)),
                                 load<V>(states.field(1) + i * sizeof(T))));
  });
}

template <class R, class T>
void finish_with_shifts(States states, const void* shifts, int64_t count) {
  for_lanes<T>(count, [=]<class V>(int64_t i) {
    store(
        reinterpret_cast<T*>(states.value) + i,
        finish_shifted<R>(load_state<R, V>(states, i), load<V>(static_cast<const T*>(shifts) + i)));
  });
}

template <class R, class T>
bool is_identity(const void* value) {
  return load<Signed<T>>(value) == bit_cast<Signed<T>>(R::template identity<T>().value);
}

template <class R, class T>
WindowLoops loops_of() {
  WindowLoops own{.passes = kPassLoops<R, T>, .fields = reducers::kFieldCount<R>};
  if constexpr (!std::is_same_v<R, reducers::Distances>) {
    own.finish = finish<R, T>;
    if constexpr (is_bare<R>()) {
      own.is_identity = is_identity<R, T>;
    } else {
      own.lift = lift<R, T>;
    }
  }
  if constexpr (kIsTuned && kHasFloatLanes<T> && kPropagatesNan<R>) {
    own.has_nan = has_nan<T>;
    own.passes_without_nan = kPassLoops<typename R::WithoutNan, T>;
  }
  if constexpr (kTakesWeights<R>) {
    own.lift_weighted = lift_with_weights<R, T>;
    own.finish_shifted = finish_with_shifts<R, T>;
  }
  return own;
}

}  // namespace

#define EVOX_DECLARE(R) \
  extern template WindowLoops LoopsOf<reducers::R>::on<Isa::kAvx2>(bool, DType);
EVOX_FOR_EACH_WINDOW_REDUCER(EVOX_DECLARE)

template <class Reducer>
template <Isa>
WindowLoops LoopsOf<Reducer>::on(bool has_picks, DType accumulator) {
  WindowLoops loops = visit_states<Reducer>(has_picks, accumulator, [=]<class R, class T>() {
    // Loads bound a plain fold, and an unaligned one of 64 bytes always splits a cache line.
    if constexpr (kIsa == Isa::kAvx512 && reducers::kFieldCount<R> == 1) {
      return on<Isa::kAvx2>(has_picks, accumulator);
    } else {
      return loops_of<R, T>();
    }
  });
  loops.scalar_sweep = scalar_sweep(has_picks, accumulator);
  return loops;
}

#define EVOX_INSTANTIATE(R) template WindowLoops LoopsOf<reducers::R>::on<kIsa>(bool, DType);
EVOX_FOR_EACH_WINDOW_REDUCER(EVOX_INSTANTIATE)

}  // namespace evox_ops::cpu
