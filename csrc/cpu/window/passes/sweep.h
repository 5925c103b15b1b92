// The block scans of van Herk (1992) and of Gil and Werman (1993), down rows of states. Each file
// that includes this has a copy of its own, for its instruction set.
#pragma once

#include "core/reducers/reducers.h"
#include "core/window/line.h"
#include "cpu/base/vector.h"
#include "cpu/window/passes/loops.h"

namespace evox_ops::cpu {
namespace {  // NOLINT(*-namespaces): see above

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
  static EVOX_INLINE Strip of(Element<V> value) {
    Strip strip = identity();
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      strip.states[i].value = splat<V>(value);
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

// The total of a growing series of blocks. They are merged pairwise, as the bits of their count
// carry, so that its error grows with the logarithm of that count.
template <class S>
class Blocks {  // NOLINT(*-member-init): a level is written before it is read
 public:
  void clear() {
    count_ = 0;
  }
  [[gnu::noinline]] const S& add(S block) {
    int level = __builtin_popcountll(count_);
    for (uint64_t carries = count_++; (carries & 1U) != 0; carries >>= 1U) {
      block.absorb(levels_[--level].own);
    }
    levels_[level] = {block, block};
    if (level > 0) {
      levels_[level].with_earlier.absorb(levels_[level - 1].with_earlier);
    }
    return levels_[level].with_earlier;
  }

 private:
  struct Level {
    S own;
    S with_earlier;
  };

  Level levels_[64];
  uint64_t count_ = 0;
};

// A running state. A long sum is kept in two parts, so that no chain of additions is long.
template <class S, bool kIsLongSum>
struct Running {
  Blocks<S>* blocks;
  S recent = S::identity();
  S earlier = S::identity();
  int count = 0;

  EVOX_INLINE explicit Running(Blocks<S>& memory) : blocks(&memory) {
    memory.clear();
  }
  EVOX_INLINE void absorb(const S& next) {
    keep_loop_scalar();
    recent.absorb(next);
    if constexpr (kIsLongSum) {
      if (++count == kLongestChain / 2) {
        earlier = blocks->add(recent);
        recent = S::identity();
        count = 0;
      }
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
  Blocks<S> blocks;
  Running<S, kIsLongSum> suffix(blocks);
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
  Running<S, kIsLongSum> prefix(blocks);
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
    [[maybe_unused]] const bool is_sliding = line.stride == 1 && line.spacing == 1 &&
                                             sliding.begin(first) >= 0 &&
                                             sliding.end(group.end - 1) <= line.element_count;
    for (int64_t next = 0; next < width; next += S::kWidth) {
      const int64_t column = smaller(next, width - S::kWidth);
      if constexpr (kMaySlide) {
        if (is_sliding) {
          sweep_group<S, kIsLongSum>(target, source, sliding, group, column);
          continue;
        }
      }
      sweep_group<S, kIsLongSum>(target, source, line, group, column);
    }
    first = group.end;
  }
}

// kCount vectors at a time.
template <class R, class V, int kCount, bool kMaySlide>
void sweep_by(TargetRows target, SourceRows source, int64_t width, const WindowLine& line) {
  using S = Strip<R, V, kCount>;
  if constexpr (kHasFloatLanes<V> && R::kSums) {
    // The terms of logaddexp are rounded anyway, and a second part would cost it two more powers.
    constexpr int64_t kLongest = std::is_same_v<R, reducers::LogSumExp> ? 1024 : kLongestChain;
    if (line.reach() > kLongest) {
      sweep_strips<S, true, kMaySlide>(target, source, width, line);
      return;
    }
  }
  sweep_strips<S, false, kMaySlide>(target, source, width, line);
}

}  // namespace
}  // namespace evox_ops::cpu
