#include "cpu/window/morphology/loops.h"

#include "core/reducers/reducers.h"
#include "cpu/base/transpose.h"
#include "cpu/window/passes/sweep.h"

namespace evox_ops::cpu {
namespace {

constexpr int kVectors = 4;

template <int kFirst, class V, int... kLane>
EVOX_INLINE V straddle(V low, V high, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(low, high, (kFirst + kLane)...);
}

// Takes strips in order, and doubles their windows from kFrom places to kTo. Shifting in registers
// spares the unaligned loads, and the stores, of a pass for each step.
template <class S, int kFrom, int kTo>
struct Doubler {
  S last = S::identity();
  Doubler<S, 2 * kFrom, kTo> next;

  EVOX_INLINE S operator()(S strip) {
    constexpr int kPerVector = S::kWidth / kVectors;
    const auto vector = [&](int i) {
      return i < 0 ? last.states[i + kVectors].value : strip.states[i].value;
    };
    S shifted;
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      const int low = i - (kFrom + kPerVector - 1) / kPerVector;
      shifted.states[i].value = straddle<(S::kWidth - kFrom) % kPerVector>(
          vector(low), vector(low + 1), Indices<kPerVector>());
    }
    last = strip;
    strip.absorb(shifted);
    return next(strip);
  }
};

template <class S, int kTo>
struct Doubler<S, kTo, kTo> {
  EVOX_INLINE S operator()(S strip) const {
    return strip;
  }
};

template <class R, class T, int kReach>
bool smear(std::byte* target,
           const SmearRows& rows,
           const SmearLine& line,
           const std::byte* upcoming) {
  using S = Strip<R, Vector<T>, kVectors>;
  constexpr int64_t kBytes = sizeof(T);
  static_assert(S::kWidth * kBytes <= kSmearMargin && kReach <= 2 * S::kWidth);
  // Copies, which the stores cannot change.
  const auto [first, columns, before, after] = line;
  const SmearRows source = rows;
  Signed<Vector<T>> has_nan{};
  const auto gather = [&](int64_t column) {
    S strip = S::at({source.newest}, first + column);
#pragma GCC unroll 2
    for (int i = 0; kHasFloatLanes<T> && i < kVectors; i += 2) {
      const auto a = strip.states[i].value;
      const auto b = strip.states[i + 1].value;
      has_nan |= (a != a) | (b != b);
    }
    for (int64_t row = 0; row < source.older_count; ++row) {
      keep_loop_scalar();
      strip.absorb(S::at({source.older + row * source.older_pitch}, first + column));
    }
    return strip;
  };

  for (int64_t place = 0; place > -before; place -= S::kWidth) {
    keep_loop_scalar();
    S::identity().write({target}, place - S::kWidth);
  }
  // The row's last strip, and the identity. What is left after the whole strips is read from here.
  alignas(kVectorBytes) std::byte end[2 * sizeof(S)];
  gather(columns - S::kWidth).write({end}, 0);
  S::identity().write({end}, S::kWidth);

  Doubler<S, 1, kReach> widen;
  int64_t column = 0;
  for (; column + S::kWidth <= columns; column += S::kWidth) {
    for (int64_t byte = 0; upcoming != nullptr && byte < S::kWidth * kBytes;
         byte += kCacheLineBytes) {
      prefetch<Cache::kSecond>(upcoming, (first + column) * kBytes + byte);
    }
    widen(gather(column)).write({target}, column);
  }
  for (const int64_t places = columns + after; column < places; column += S::kWidth) {
    widen(S::at({end}, smaller(column + S::kWidth - columns, S::kWidth))).write({target}, column);
  }
  return !is_any_set(has_nan);
}

template <class R, class T>
SmearLoop smear_loop_of(int64_t reach) {
  return reach == 1 ? smear<R, T, 1> : reach == 4 ? smear<R, T, 4> : smear<R, T, kMaxSmearReach>;
}

}  // namespace

template <Isa>
SmearLoop smear_loop(bool is_max, DType accumulator, int64_t reach) {
  return visit_dtype(accumulator, [=]<class T>() -> SmearLoop {
    if constexpr (kIsTuned && !kIs16BitFloat<T>) {
      return is_max ? smear_loop_of<reducers::Max::WithoutNan, T>(reach)
                    : smear_loop_of<reducers::Min::WithoutNan, T>(reach);
    } else {
      return nullptr;
    }
  });
}

template SmearLoop smear_loop<kIsa>(bool, DType, int64_t);

}  // namespace evox_ops::cpu
