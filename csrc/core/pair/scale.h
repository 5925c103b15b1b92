// The factor by which a state keeps its numbers multiplied, so that their products stay in range.
#pragma once

#include <cstdint>

#include "core/base/lanes.h"

namespace evox_ops {

template <class V>
struct Unscaled {
  static EVOX_INLINE Unscaled of(V /*x*/) {
    return {};
  }
  EVOX_INLINE Unscaled shared_with(Unscaled /*other*/) const {
    return {};
  }
  EVOX_INLINE Unscaled over(Unscaled /*other*/) const {
    return {};
  }
  EVOX_INLINE Unscaled inverse() const {
    return {};
  }
  EVOX_INLINE V times(V x) const {
    return x;
  }
  EVOX_INLINE V times(Unscaled /*other*/, V x) const {
    return x;
  }
};

// A power of two that brings the largest number near 1. It changes no digit.
template <class V>
struct Scaled {
  static constexpr double kMost = 0x1p1022;
  static constexpr uint64_t kExponent = uint64_t{0x7ff} << 52U;

  V factor = splat<V>(kMost);

  // `x` is not NaN.
  static EVOX_INLINE Scaled of(V x) {
    const V size = smaller(larger(wrapping_abs(x), splat<V>(1 / kMost)), splat<V>(kMost));
    return Scaled{bit_cast<V>(bit_cast<Unsigned<V>>(size) & kExponent)}.inverse();
  }
  EVOX_INLINE Scaled shared_with(Scaled other) const {
    return {smaller(factor, other.factor)};
  }
  EVOX_INLINE Scaled over(Scaled other) const {
    return {factor * other.inverse().factor};
  }
  EVOX_INLINE Scaled inverse() const {
    return {bit_cast<V>(2 * bit_cast<uint64_t>(1.0) - bits())};
  }
  EVOX_INLINE V times(V x) const {
    return x * factor;
  }
  // By both factors, in two equal steps, so that only the result can leave the range.
  EVOX_INLINE V times(Scaled other, V x) const {
    const Unsigned<V> both = bits() + other.bits();
    const Unsigned<V> half = (both >> 1U) & kExponent;
    return x * bit_cast<V>(half) * bit_cast<V>(both - half);
  }

 private:
  EVOX_INLINE Unsigned<V> bits() const {
    return bit_cast<Unsigned<V>>(factor);
  }
};

}  // namespace evox_ops
