// The rolling mean, var and std of floats of 32 bits or fewer, in float32. A state shows whether
// that range was enough, and the kernels do the rare other windows again in float64. They do so in
// functions named redo_in_float64, which `make cuda-report` leaves out of its counts.
#pragma once

#include <cmath>
#include <limits>

#include "cuda/window/pass.h"

namespace evox_ops::cuda {

// `/` and sqrt branch for operands near the ends of the range, which never come here. These start
// from the GPU's estimates, which may be off in the last bit or two.
EVOX_INLINE float rough_reciprocal(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

EVOX_INLINE float rough_reciprocal_root(float x) {
#ifdef __CUDA_ARCH__
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / sqrtf(x);
#endif
}

// A step of Newton's method makes these two exact wherever the result is a float. `excess` is what
// rounding took from the dividend.
EVOX_INLINE float quick_quotient(float dividend, float divisor, float excess = 0) {
  const float reciprocal = rough_reciprocal(divisor);
  const float guess = dividend * reciprocal;
  return fmaf(fmaf(-guess, divisor, dividend) + excess, reciprocal, guess);
}

EVOX_INLINE float quick_root(float x) {
  const float reciprocal = rough_reciprocal_root(fmaxf(x, std::numeric_limits<float>::min()));
  const float guess = x * reciprocal;
  return fmaf(fmaf(-guess, guess, x), reciprocal / 2, guess);
}

// The sum keeps its rounding errors. With twice the digits, a mean rounds back into the range of
// its numbers, and so needs no bounds.
class NarrowMean : public reducers::CountedSum {
 public:
  using Wide = reducers::CountedSum;
  template <class V>
  struct State {
    V value;
    V excess;
    V shrunk;  // the sum at a scale that cannot overflow, to tell that from an infinity
    V count;
  };

  explicit NarrowMean(const Rolling& rolling)
      : least_(static_cast<float>(larger<int64_t>(rolling.min_count, 1))) {}

  template <class V>
  static EVOX_INLINE State<V> identity() {
    return {};
  }

  static EVOX_INLINE State<float> lift(float x, int32_t index) {
    const auto [value, count] = Wide::lift(x, index);
    return {value, 0, value * 0x1p-32F, count};
  }

  // Knuth's two-sum.
  static EVOX_INLINE State<float> combine(State<float> a, State<float> b) {
    const float sum = a.value + b.value;
    const float from_b = sum - a.value;
    const float lost = (a.value - (sum - from_b)) + (b.value - from_b);
    return {sum, a.excess + b.excess + lost, a.shrunk + b.shrunk, a.count + b.count};
  }

  static EVOX_INLINE State<float> absorb(State<float> a, float x) {
    return combine(a, lift(x, 0));
  }

  EVOX_INLINE bool is_in_range(State<float> state) const {
    return (state.count < least_) | !is_finite(state.shrunk) | is_finite(quotient(state));
  }

  EVOX_INLINE float result(State<float> state) const {
    const float mean = is_finite(state.shrunk) ? quotient(state) : state.shrunk;
    return state.count >= least_ ? mean : kNan<float>;
  }

 private:
  static EVOX_INLINE bool is_finite(float x) {
    return fabsf(x) < kHighest<float>;
  }

  // Where terms cancelled, the excess may be most of the sum.
  static EVOX_INLINE float quotient(State<float> state) {
    const float sum = state.value + state.excess;
    return quick_quotient(sum, state.count, state.excess - (sum - state.value));
  }

  float least_;
};

// An infinity makes the count NaN. That tells it from an overflow, which must be redone.
class NarrowSpread : public reducers::CountedVariance {
 public:
  using Wide = reducers::CountedVariance;

  explicit NarrowSpread(const Rolling& rolling)
      : least_(static_cast<float>(larger(larger<int64_t>(rolling.min_count, 1),
                                         static_cast<int64_t>(rolling.correction) + 1))),
        correction_(static_cast<float>(rolling.correction)),
        takes_root_(rolling.statistic == Statistic::kStd) {}

  // Then the degrees of freedom lie in [2^-24, 2^21], and are rounded once at most.
  static bool takes(const Rolling& rolling) {
    return std::abs(rolling.correction) <= 0x1p20 && rolling.has_float32_correction();
  }

  static EVOX_INLINE State<float> lift(float x, int32_t /*index*/) {
    return {0, x, 0, counting(x, 0)};
  }

  static EVOX_INLINE State<float> combine(State<float> a, State<float> b) {
    const float count = a.count + b.count;
    const float pivot = a.count > 0 ? a.pivot : b.pivot;
    const float gap = b.count > 0 ? (b.pivot - pivot) + (b.offset - a.offset) : 0;
    const float step = gap * (b.count * rough_reciprocal(fmaxf(count, 1)));
    return {a.value + b.value + squares(gap, step * a.count), pivot, a.offset + step, count};
  }

  // The same for one element (Welford, 1962).
  static EVOX_INLINE State<float> absorb(State<float> a, float x) {
    const float pivot = a.count > 0 ? a.pivot : x;
    const float gap = x == x ? (x - pivot) - a.offset : 0;
    const float step = gap * rough_reciprocal(a.count + 1);
    return {a.value + squares(gap, gap - step), pivot, a.offset + step, counting(x, a.count)};
  }

  // With room for the division by the degrees of freedom.
  EVOX_INLINE bool is_in_range(State<float> state) const {
    return !(state.count >= least_) | (state.value == 0) |
           ((state.value >= 0x1p-100F) & (state.value <= 0x1p100F));
  }

  EVOX_INLINE float result(State<float> state) const {
    const float variance = quick_quotient(state.value, state.count - correction_);
    const float spread = takes_root_ ? quick_root(variance) : variance;
    return state.count >= least_ ? spread : kNan<float>;
  }

 private:
  static EVOX_INLINE float counting(float x, float count) {
    return x == x ? fmaf(x, 0, count + 1) : count;
  }

  // No gap rounds to nothing, so that only constant data have the sum 0, and never tiny data.
  static EVOX_INLINE float squares(float gap, float weighted_gap) {
    return gap * weighted_gap + fminf(fabsf(gap), std::numeric_limits<float>::denorm_min());
  }

  float least_;  // it also leaves a degree of freedom
  float correction_;
  bool takes_root_;
};

// Whether these reducers serve a pass. It must be the call's only one, to have elements to redo.
inline bool is_narrow_moment(const PassOperands& operands) {
  const WindowSource& source = operands.source;
  const Statistic statistic = source.rolling.statistic;
  return operands.reducer.statistic && operands.is_whole_call() && is_floating(source.dtype) &&
         source.dtype != DType::kFloat64 &&
         (statistic == Statistic::kMean ||
          (is_spread(statistic) && NarrowSpread::takes(source.rolling)));
}

template <class Visitor>
void visit_narrow_moment(const Rolling& rolling, const Visitor& visitor) {
  is_spread(rolling.statistic) ? visitor(NarrowSpread(rolling)) : visitor(NarrowMean(rolling));
}

}  // namespace evox_ops::cuda
