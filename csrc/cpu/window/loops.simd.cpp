#include "cpu/window/loops.h"

#include "cpu/base/merge.h"
#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

// The states of kCount neighbouring vectors, whose chains of combinations overlap in time.
template <class R, class V, int kCount>
struct Strip {
  static constexpr int64_t kWidth = int64_t{kCount} * kLaneCount<V>;

  typename R::template State<V> states[kCount];

  static EVOX_INLINE Strip identity() {
    Strip strip;
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      strip.states[i] = R::template identity<V>();
    }
    return strip;
  }
  static EVOX_INLINE Strip at(ConstStates source, int64_t offset) {
    Strip strip;
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      strip.states[i] = load_state<R, V>(source, offset + int64_t{i} * kLaneCount<V>);
    }
    return strip;
  }
  EVOX_INLINE void absorb(const Strip& other) {
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      states[i] = R::combine(states[i], other.states[i]);
    }
  }
  EVOX_INLINE void write(States target, int64_t offset) const {
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      store_state(target, offset + int64_t{i} * kLaneCount<V>, states[i]);
    }
  }
};

// kTaps is the number of taps, or 0 if only `taps` knows it.
template <class R, class V, int kTaps>
EVOX_INLINE void fold_at(States target, ConstStates source, int64_t column, Taps taps) {
  auto state =
      kTaps == 0 && taps.count == 0 ? R::template identity<V>() : load_state<R, V>(source, column);
  const int64_t count = kTaps == 0 ? taps.count : kTaps;
  for (int64_t tap = 1; tap < count; ++tap) {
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
#pragma GCC unroll 2
      for (int64_t column = 0; column < last; column += kLanes<T>) {
        prefetch(upcoming, column * sizeof(T));
        fold_at<R, Vector<T>, kTaps>(to, from, column, taps);
      }
      fold_at<R, Vector<T>, kTaps>(to, from, last, taps);
    }
  }
}

template <class R, class T>
void fold(TargetRows target, SourceRows source, Extent extent, Taps taps) {
  auto* loop = fold_rows<R, T, 0>;
  if (extent.columns >= kLanes<T> && taps.count >= 2 && taps.count <= 4) {
    constexpr decltype(loop) kByTaps[] = {fold_rows<R, T, 2>, fold_rows<R, T, 3>,
                                          fold_rows<R, T, 4>};
    loop = kByTaps[taps.count - 2];
  }
  loop(target, source, extent, taps);
}

// A line whose windows are whole and follow one another element by element.
struct SlidingLine {
  int64_t offset;
  int64_t window;

  EVOX_INLINE int64_t begin(int64_t output) const {
    return output - offset;
  }
  EVOX_INLINE int64_t end(int64_t output) const {
    return output - offset + window;
  }
};

// A running state. A long sum is kept in two parts, so that its error grows slowly.
template <class S, bool kIsLongSum>
struct Running {
  static constexpr int kBlock = 1024;

  S recent = S::identity();
  S earlier = S::identity();
  int count = 0;

  EVOX_INLINE void absorb(const S& next) {
    recent.absorb(next);
    if (kIsLongSum && ++count == kBlock) {
      earlier.absorb(recent);
      recent = S::identity();
      count = 0;
    }
  }
  EVOX_INLINE S total() const {
    S sum = recent;
    if constexpr (kIsLongSum) {
      sum.absorb(earlier);
    }
    return sum;
  }
};

template <class S, bool kIsLongSum, class Line>
EVOX_INLINE void sweep_group(
    TargetRows target, SourceRows source, Line line, WindowGroup group, int64_t column) {
  // Each window of a SlidingLine's group differs from the last by one element, so needs no loop.
  constexpr bool kIsSliding = std::is_same_v<Line, SlidingLine>;
  const auto row = [&](int64_t element) {
    return S::at(source.first, element * source.pitch + column);
  };
  Running<S, kIsLongSum> suffix;
  int64_t element = group.middle;
  for (const int64_t next = line.begin(group.end - 1) + 1; kIsSliding && element > next;) {
    suffix.absorb(row(--element));
  }
  for (int64_t output = group.end - 1; output >= group.first; --output) {
    if constexpr (kIsSliding) {
      suffix.absorb(row(--element));
    } else {
      for (const int64_t begin = line.begin(output); element > begin;) {
        suffix.absorb(row(--element));
      }
    }
    suffix.total().write(target.first, output * target.pitch + column);
  }
  Running<S, kIsLongSum> prefix;
  element = group.middle;
  for (int64_t output = group.first + 1; output < group.end; ++output) {
    if constexpr (kIsSliding) {
      prefix.absorb(row(element++));
    } else {
      for (const int64_t end = line.end(output); element < end;) {
        prefix.absorb(row(element++));
      }
    }
    S whole = S::at(target.first, output * target.pitch + column);
    whole.absorb(prefix.total());
    whole.write(target.first, output * target.pitch + column);
  }
}

// The last strip overlaps its neighbour, and writes the same results again.
template <class S, bool kIsLongSum, bool kMaySlide = false>
void sweep_strips(TargetRows target, SourceRows source, int64_t width, const WindowLine& line) {
  const SlidingLine sliding{line.offset, line.window};
  for (int64_t first = 0; first < line.output_count;) {
    const WindowGroup group = line.group_from(first);
    const bool is_sliding = kMaySlide && line.stride == 1 && line.spacing == 1 &&
                            sliding.begin(first) >= 0 &&
                            sliding.end(group.end - 1) <= line.element_count;
    for (int64_t next = 0; next < width; next += S::kWidth) {
      const int64_t column = smaller(next, width - S::kWidth);
      is_sliding ? sweep_group<S, kIsLongSum>(target, source, sliding, group, column)
                 : sweep_group<S, kIsLongSum>(target, source, line, group, column);
    }
    first = group.end;
  }
}

template <class R, class T, bool kIsLongSum = false>
void sweep(TargetRows target, SourceRows source, int64_t width, const WindowLine& line) {
  using Narrow = Strip<R, Vector<T>, 1>;
  constexpr bool kRounds = kHasFloatLanes<T> && (std::is_same_v<R, reducers::Sum> ||
                                                 std::is_same_v<R, reducers::LogSumExp>);
  if constexpr (kRounds && !kIsLongSum) {
    if (line.reach() > Running<Narrow, true>::kBlock) {
      sweep<R, T, true>(target, source, width, line);
      return;
    }
  }
  // Only the commonest cases are worth the compile time of more loops.
  constexpr bool kIsCommon = kHasFloatLanes<T> && !reducers::kIsPair<R> && !kIsLongSum;
  auto *loop = width >= Narrow::kWidth ? sweep_strips < Narrow, kIsLongSum,
       kIsCommon || R::kIndexed >      : sweep_strips<Strip<R, T, 1>, kIsLongSum>;
  if constexpr (kIsCommon) {
    using Wide = Strip<R, Vector<T>, 8>;
    loop = width >= Wide::kWidth ? sweep_strips<Wide, false, true> : loop;
  }
  loop(target, source, width, line);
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
    WindowLoops own{kPassLoops<R, T>, nullptr,           {},
                    finish<R, T>,     is_identity<R, T>, reducers::kIsPair<R>};
    if constexpr (kHasFloatLanes<T> && kPropagatesNan<R>) {
      own.has_nan = has_nan<T>;
      own.passes_without_nan = kPassLoops<typename R::WithoutNan, T>;
    }
    return own;
  });
  if (result == WindowResult::kExpSums) {
    loops.finish =
        accumulator == DType::kFloat32 ? finish_exp_sums<float> : finish_exp_sums<double>;
  }
  return loops;
}

template WindowLoops window_loops<kIsa>(Computation, WindowResult, DType);

}  // namespace evox_ops::cpu
