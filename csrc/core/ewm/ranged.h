// A float64 with an exponent of its own, so that no square overflows and no weight that matters
// underflows. Rescaling would not do: one line may need both ends of the range, one after the
// other.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/base/lanes.h"

namespace evox_ops {

// It holds only finite numbers. `Ranged{}` is 0.
class Ranged {
 public:
  Ranged() = default;
  // Scaling makes a subnormal number normal.
  EVOX_INLINE explicit Ranged(double x)
      : Ranged(wrapping_abs(x) < 1 ? Ranged(x * 0x1p64, kBias - 64) : Ranged(x, kBias)) {}

  EVOX_INLINE explicit operator double() const {
    return std::ldexp(fraction_, exponent_ - kBias);
  }

  // Whether it is 0, or at most so many factors of two from 1.
  EVOX_INLINE bool is_within(int factors) const {
    return fraction_ == 0 || (exponent_ >= kBias - factors && exponent_ <= kBias + factors);
  }

  friend EVOX_INLINE Ranged operator+(Ranged a, Ranged b) {
    const int exponent = larger(a.exponent_, b.exponent_);
    return {a.in_units_of(exponent) + b.in_units_of(exponent), exponent};
  }
  friend EVOX_INLINE Ranged operator-(Ranged a, Ranged b) {
    b.fraction_ = -b.fraction_;
    return a + b;
  }
  friend EVOX_INLINE Ranged operator*(Ranged a, Ranged b) {
    return {a.fraction_ * b.fraction_, a.exponent_ + b.exponent_ - kBias};
  }
  friend EVOX_INLINE Ranged operator/(Ranged a, Ranged b) {
    return {a.fraction_ / b.fraction_, a.exponent_ - b.exponent_ + kBias};
  }
  friend EVOX_INLINE Ranged square_root(Ranged a) {
    return {std::sqrt(a.fraction_ * (1 + a.exponent_ % 2)), a.exponent_ / 2 + kBias / 2};
  }

 private:
  static constexpr int kBias = 1 << 16;
  static constexpr int kFieldBias = 1023;
  static constexpr int kFieldShift = 52;
  static constexpr int64_t kFieldUnit = int64_t{1} << kFieldShift;

  // From a normal number or 0, and a biased exponent.
  EVOX_INLINE Ranged(double x, int exponent) {
    const auto bits = bit_cast<int64_t>(x);
    const int excess = static_cast<int>(bits >> kFieldShift & 0x7ff) - kFieldBias;
    const bool is_zero = excess == -kFieldBias || exponent + excess <= 0;
    fraction_ = is_zero ? 0 : bit_cast<double>(bits - excess * kFieldUnit);
    exponent_ = is_zero ? 0 : exponent + excess;
  }

  EVOX_INLINE double in_units_of(int exponent) const {
    return fraction_ * bit_cast<double>(larger(exponent_ - exponent + kFieldBias, 0) * kFieldUnit);
  }

  double fraction_;  // 0, or of a magnitude in [1, 2)
  int exponent_;
};

// The lanes in which code on N, which is Ranged or lanes of float64, reads and writes.
template <class N>
using Plain = std::conditional_t<std::is_same_v<N, Ranged>, double, N>;

template <class N>
EVOX_INLINE N constant(double value) {
  return N(splat<Plain<N>>(value));
}

}  // namespace evox_ops
