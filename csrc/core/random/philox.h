// Counter-based random integers. Philox4x32-10 is from Salmon, Moraes, Dror and Shaw, "Parallel
// random numbers: as easy as 1, 2, 3" (2011).
//
// Element i of a draw takes half i % 2 of block i / 2 in stream 0 as the first 64 bits of a
// fraction. Ranges of 2^32 and more take 64 further bits from the same place in stream 1.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"

namespace evox_ops {

template <class V>
struct PhiloxBlock {
  V first;
  V second;
};

struct MultiplyLowHalves {
  EVOX_INLINE uint64_t operator()(uint64_t a, uint64_t b) const {
    return (a & UINT32_MAX) * (b & UINT32_MAX);
  }
};

inline constexpr int kPhiloxRounds = 10;
// The fewest with which the paper finds that it passes all of TestU01's batteries.
inline constexpr int kQuickPhiloxRounds = 7;

// V has uint64_t lanes. Each of Philox's 32-bit words lives in the low half of one, and
// `multiply` ignores the high halves.
template <class V>
struct PhiloxWords {
  V word0;
  V word1;
  V word2;
  V word3;

  static EVOX_INLINE PhiloxWords start(V block, uint32_t stream) {
    return {block, block >> 32U, splat<V>(stream), V{}};
  }

  template <class Multiply>
  EVOX_INLINE void mix(uint64_t seed, uint64_t round, Multiply multiply) {
    const uint64_t key0 = seed + round * 0x9E3779B9;
    const uint64_t key1 = (seed >> 32U) + round * 0xBB67AE85;
    const V product0 = multiply(word0, splat<V>(0xD2511F53));
    const V product1 = multiply(word2, splat<V>(0xCD9E8D57));
    *this = {(product1 >> 32U) ^ (word1 ^ key0), product1, (product0 >> 32U) ^ (word3 ^ key1),
             product0};
  }

  EVOX_INLINE PhiloxBlock<V> block() const {
    return {(word0 & UINT32_MAX) | word1 << 32U, (word2 & UINT32_MAX) | word3 << 32U};
  }
};

template <class V, int kRounds = kPhiloxRounds>
EVOX_INLINE PhiloxBlock<V> philox(uint64_t seed, V block, uint32_t stream) {
  auto words = PhiloxWords<V>::start(block, stream);
  for (int round = 0; round < kRounds; ++round) {
    words.mix(seed, round, MultiplyLowHalves{});
  }
  return words.block();
}

// With 64 random bits, such a range would favour some values by more than 2^-32.
EVOX_INLINE bool is_wide_range(uint64_t range) {
  return range > UINT32_MAX;
}

// floor(range * bits / 2^64), for a range that is not wide.
template <class V, class Multiply = MultiplyLowHalves>
EVOX_INLINE V scale_to_narrow_range(V bits, V range, Multiply multiply = {}) {
  return (multiply(bits >> 32U, range) + (multiply(bits, range) >> 32U)) >> 32U;
}

// floor(range * (bits + more_bits / 2^64) / 2^64).
EVOX_INLINE uint64_t scale_to_wide_range(uint64_t bits, uint64_t more_bits, uint64_t range) {
  const __uint128_t carry = static_cast<__uint128_t>(more_bits) * range >> 64U;
  return static_cast<uint64_t>((static_cast<__uint128_t>(bits) * range + carry) >> 64U);
}

// Whether every draw from [low, high) lies in [limits.low, limits.high].
// An empty range gives `low`.
EVOX_INLINE bool are_valid_bounds(Bounds bounds, Bounds limits) {
  const int64_t top = bounds.high > bounds.low ? bounds.high - 1 : bounds.low;
  return (bounds.low <= bounds.high) & (bounds.low >= limits.low) & (top <= limits.high);
}

}  // namespace evox_ops
