// From the lanes of a vector to one number.
#pragma once

#include <cstdint>

#include "cpu/base/vector.h"

namespace evox_ops::cpu {

// Bit i of the result says whether lane i, an int32 or int64, is negative.
template <class V>
static EVOX_INLINE uint32_t sign_bits(V lanes) {
  [[maybe_unused]] constexpr bool kIsWide = sizeof(Element<V>) == 8;
#ifdef __AVX512DQ__
  if constexpr (sizeof(V) == 64) {
    return kIsWide ? _mm512_movepi64_mask(bit_cast<__m512i>(lanes))
                   : _mm512_movepi32_mask(bit_cast<__m512i>(lanes));
  }
#endif
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32) {
    return kIsWide ? _mm256_movemask_pd(bit_cast<__m256d>(lanes))
                   : _mm256_movemask_ps(bit_cast<__m256>(lanes));
  }
#endif
#ifdef __x86_64__
  if constexpr (sizeof(V) == 16) {
    return kIsWide ? _mm_movemask_pd(bit_cast<__m128d>(lanes))
                   : _mm_movemask_ps(bit_cast<__m128>(lanes));
  }
#endif
  uint32_t bits = 0;
  for (int lane = 0; lane < kLaneCount<V>; ++lane) {
    bits |= static_cast<uint32_t>(lanes[lane] < 0) << lane;
  }
  return bits;
}

// Combines the halves of a vector, and then the halves of that, down to one lane.
template <class V, class Combine>
static EVOX_INLINE Element<V> fold_lanes(V lanes, const Combine& combine) {
  if constexpr (kLaneCount<V> == 1) {
    return lanes;
  } else {
    struct Halves {
      Lanes<Element<V>, kLaneCount<V> / 2> low, high;
    };
    const auto halves = bit_cast<Halves>(lanes);
    return fold_lanes(combine(halves.low, halves.high), combine);
  }
}

}  // namespace evox_ops::cpu
