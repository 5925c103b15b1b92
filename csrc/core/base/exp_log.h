// exp, log and sqrt on floating-point lanes, with no branch and no table. The first two err by
// about 2 ulp more than rounding their argument would cause.
#pragma once

#include <cmath>
#include <limits>

#include "core/base/dtype.h"
#include "core/base/lanes.h"

namespace evox_ops {
namespace detail {

template <class T>
struct FloatFormat {
  using Bits = Unsigned<T>;
  static constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  static constexpr Bits kBias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T kSmallestNormal = std::numeric_limits<T>::min();
  // Adding this rounds a small number to an integer, and leaves that in the low bits.
  static constexpr T kRounder = 3 * static_cast<T>(Bits{1} << (kFractionBits - 1));
  // ln 2 in two parts. The first is short enough to multiply by any exponent exactly.
  static constexpr T kLn2High = 0.693359375;
  static constexpr T kLn2Low = static_cast<T>(-2.1219444005469058276787854e-4);
};

constexpr double inverse_factorial(int n) {
  return n == 0 ? 1.0 : inverse_factorial(n - 1) / n;
}
template <int kN>
inline constexpr double kInverseFactorial = inverse_factorial(kN);

// The sum of r^(k - kFirst) / k! over kFirst <= k <= kLast.
template <int kFirst, int kLast, class V>
EVOX_INLINE V exp_series(V r) {
  const V term = splat<V>(static_cast<Element<V>>(kInverseFactorial<kFirst>));
  if constexpr (kFirst == kLast) {
    return term;
  } else {
    return exp_series<kFirst + 1, kLast>(r) * r + term;
  }
}

// The sum of z^(k - kFirst) / (2k + 1) over kFirst <= k <= kLast.
template <int kFirst, int kLast, class V>
EVOX_INLINE V atanh_series(V z) {
  const V term = splat<V>(Element<V>{1} / (2 * kFirst + 1));
  if constexpr (kFirst == kLast) {
    return term;
  } else {
    return atanh_series<kFirst + 1, kLast>(z) * z + term;
  }
}

}  // namespace detail

// e^x for NaN, or an x under 88. A result too small to be a normal number is 0.
template <class V>
EVOX_INLINE V exp_in_range(V x) {
  using T = Element<V>;
  using Format = detail::FloatFormat<T>;
  // Here the exponent's bits become 0, and so does `power`.
  const V underflow = splat<V>(sizeof(T) == 4 ? -88 : -709);
  x = x < underflow ? underflow : x;
  constexpr T kBiasedRounder = Format::kRounder + Format::kBias;
  const V rounded = x * static_cast<T>(1.4426950408889634) + kBiasedRounder;
  const V exponent = rounded - kBiasedRounder;
  const V rest = x - exponent * static_cast<T>(0.6931471805599453);
  const auto power = bit_cast<V>(bit_cast<Unsigned<V>>(rounded) << Format::kFractionBits);
  return detail::exp_series<0, sizeof(T) == 4 ? 6 : 12>(rest) * power;
}

// The logarithm of x / 2^shift, for a positive, finite and normal x.
template <class V>
EVOX_INLINE V log_of_normal(V x, V shift = V{}) {
  using T = Element<V>;
  using U = Unsigned<V>;
  using Format = detail::FloatFormat<T>;
  const U bits = bit_cast<U>(x);
  // Splits x into 2^exponent times a fraction between sqrt(1/2) and sqrt(2).
  const auto to_next_power =
      bit_cast<Unsigned<T>>(T{1}) - bit_cast<Unsigned<T>>(static_cast<T>(0.7071067811865476));
  const U exponent_bits = ((bits + to_next_power) >> Format::kFractionBits) - Format::kBias;
  const V fraction = bit_cast<V>(bits - (exponent_bits << Format::kFractionBits));
  const V exponent = bit_cast<V>(exponent_bits + bit_cast<Unsigned<T>>(T{Format::kRounder})) -
                     Format::kRounder - shift;
  const V s = (fraction - 1) / (fraction + 1);
  const V log_fraction = 2 * s * detail::atanh_series<0, sizeof(T) == 4 ? 4 : 10>(s * s);
  return exponent * Format::kLn2High + (exponent * Format::kLn2Low + log_fraction);
}

template <class V>
EVOX_INLINE V natural_log(V x) {
  using T = Element<V>;
  const auto is_subnormal = x < detail::FloatFormat<T>::kSmallestNormal;
  const V result =
      log_of_normal(is_subnormal ? x * T{0x1p64} : x, is_subnormal ? splat<V>(64) : V{});
  const V outside = x == 0 ? splat<V>(kLowest<T>) : splat<V>(kNan<T>);
  return x > 0 ? (x == kHighest<T> ? x : result) : outside;
}

template <class V>
EVOX_INLINE V square_root(V x) {
  if constexpr (kLaneCount<V> == 1) {
    return std::sqrt(x);
  } else {
    Element<V> lanes[kLaneCount<V>];
    store(lanes, x);
    // The compiler makes this one instruction.
    for (Element<V>& lane : lanes) {
      lane = std::sqrt(lane);
    }
    return load<V>(lanes);
  }
}

}  // namespace evox_ops
