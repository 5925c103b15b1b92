#include "cpu/simd/window.h"

#include "cpu/simd/vector.h"

namespace evox_ops::cpu {
namespace {

// The states of kCount neighbouring vectors, whose chains of combinations overlap in time.
template <class R, class V, int kCount>
struct Strip {
  static constexpr int64_t kWidth = int64_t{kCount} * kLaneCount<V>;

  typename R::template State<V> states[kCount];

  static EVOX_INLINE Strip identity() {
    Strip strip;
    for (int i = 0; i < kCount; ++i) {
      strip.states[i] = R::template identity<V>();
    }
    return strip;
  }
  static EVOX_INLINE Strip at(ConstStates source, int64_t offset) {
    Strip strip;
    for (int i = 0; i < kCount; ++i) {
      strip.states[i] = load_state<R, V>(source, offset + int64_t{i} * kLaneCount<V>);
    }
    return strip;
  }
  EVOX_INLINE void absorb(const Strip& other) {
    for (int i = 0; i < kCount; ++i) {
      states[i] = R::combine(states[i], other.states[i]);
    }
  }
  EVOX_INLINE void write(States target, int64_t offset) const {
    for (int i = 0; i < kCount; ++i) {
      store_state(target, offset + int64_t{i} * kLaneCount<V>, states[i]);
    }
  }
};

// Folds strips from `column` on for as long as they fit, and returns where they end.
template <class S>
EVOX_INLINE int64_t
fold_strips(States target, ConstStates source, int64_t column, int64_t columns, Taps taps) {
  for (; column + S::kWidth <= columns; column += S::kWidth) {
    S strip = taps.count == 0 ? S::identity() : S::at(source, column);
    for (int64_t tap = 1; tap < taps.count; ++tap) {
      strip.absorb(S::at(source, column + tap * taps.step));
    }
    if (taps.accumulates) {
      strip.absorb(S::at(target, column));
    }
    strip.write(target, column);
  }
  return column;
}

template <class R, class T>
void fold(TargetRows target, SourceRows source, Extent extent, Taps taps) {
  constexpr int kVectors = reducers::kIsPair<R> ? 2 : 4;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const States to = target.first.plus_bytes(row * target.pitch * int64_t{sizeof(T)});
    const ConstStates from = source.first.plus_bytes(row * source.pitch * int64_t{sizeof(T)});
    int64_t column = fold_strips<Strip<R, Vector<T>, kVectors>>(to, from, 0, extent.columns, taps);
    column = fold_strips<Strip<R, Vector<T>, 1>>(to, from, column, extent.columns, taps);
    fold_strips<Strip<R, T, 1>>(to, from, column, extent.columns, taps);
  }
}

template <class S>
void sweep_group(
    TargetRows target, SourceRows source, WindowLine line, WindowGroup group, int64_t column) {
  S suffix = S::identity();
  for (int64_t output = group.end - 1, element = group.middle; output >= group.first; --output) {
    for (const int64_t begin = line.begin(output); element > begin; --element) {
      suffix.absorb(S::at(source.first, (element - 1) * source.pitch + column));
    }
    suffix.write(target.first, output * target.pitch + column);
  }
  S prefix = S::identity();
  for (int64_t output = group.first + 1, element = group.middle; output < group.end; ++output) {
    for (const int64_t end = line.end(output); element < end; ++element) {
      prefix.absorb(S::at(source.first, element * source.pitch + column));
    }
    S whole = S::at(target.first, output * target.pitch + column);
    whole.absorb(prefix);
    whole.write(target.first, output * target.pitch + column);
  }
}

// The last strip overlaps its neighbour, and writes the same results again.
template <class S>
void sweep_strips(TargetRows target, SourceRows source, int64_t width, const WindowLine& line) {
  for (int64_t first = 0; first < line.output_count;) {
    const WindowGroup group = line.group_from(first);
    for (int64_t column = 0; column < width; column += S::kWidth) {
      sweep_group<S>(target, source, line, group, smaller(column, width - S::kWidth));
    }
    first = group.end;
  }
}

template <class R, class T>
void sweep(TargetRows target, SourceRows source, int64_t width, const WindowLine& line) {
  using Wide = Strip<R, Vector<T>, reducers::kIsPair<R> ? 2 : 4>;
  using Narrow = Strip<R, Vector<T>, 1>;
  auto* loop = width >= Wide::kWidth     ? sweep_strips<Wide>
               : width >= Narrow::kWidth ? sweep_strips<Narrow>
                                         : sweep_strips<Strip<R, T, 1>>;
  loop(target, source, width, line);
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

template <Isa>
WindowLoops window_loops(Computation computation, WindowResult result, DType accumulator) {
  WindowLoops loops = visit_computation(computation, result, accumulator, []<class R, class T>() {
    return WindowLoops{fold<R, T>, sweep<R, T>, finish<R, T>, is_identity<R, T>,
                       reducers::kIsPair<R>};
  });
  if (result == WindowResult::kExpSums) {
    loops.finish =
        accumulator == DType::kFloat32 ? finish_exp_sums<float> : finish_exp_sums<double>;
  }
  return loops;
}

template WindowLoops window_loops<kIsa>(Computation, WindowResult, DType);

}  // namespace evox_ops::cpu
