// Every intrinsic that the library uses. Their header is slow to compile, so vector.h has none.
#pragma once

#include <cstdint>

#include "cpu/base/vector.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace evox_ops::cpu {

// The 64-bit product of the low halves of each lane.
struct MultiplyLowHalvesOfLanes {
  template <class V>
  EVOX_INLINE V operator()(V a, V b) const {
#ifdef __AVX512F__
    if constexpr (sizeof(V) == 64) {
      // The unmasked form draws a false warning from GCC 12.
      return bit_cast<V>(_mm512_maskz_mul_epu32(0xff, bit_cast<__m512i>(a), bit_cast<__m512i>(b)));
    }
#endif
#ifdef __AVX2__
    if constexpr (sizeof(V) == 32) {
      return bit_cast<V>(_mm256_mul_epu32(bit_cast<__m256i>(a), bit_cast<__m256i>(b)));
    }
#endif
#ifdef __x86_64__
    if constexpr (sizeof(V) == 16) {
      return bit_cast<V>(_mm_mul_epu32(bit_cast<__m128i>(a), bit_cast<__m128i>(b)));
    }
#endif
    return (a & UINT32_MAX) * (b & UINT32_MAX);
  }
};

// Bit i of the result is the top bit of byte i.
template <class V>
static EVOX_INLINE uint64_t top_bits(V bytes) {
#ifdef __AVX512BW__
  if constexpr (sizeof(V) == 64) {
    return _mm512_movepi8_mask(bit_cast<__m512i>(bytes));
  }
#endif
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32) {
    return static_cast<uint32_t>(_mm256_movemask_epi8(bit_cast<__m256i>(bytes)));
  }
#endif
#ifdef __x86_64__
  if constexpr (sizeof(V) == 16) {
    return static_cast<uint32_t>(_mm_movemask_epi8(bit_cast<__m128i>(bytes)));
  }
#endif
  // The product gathers a word's eight top bits in its highest byte.
  const auto words = bit_cast<Lanes<uint64_t, sizeof(V) / 8>>(bytes) & 0x8080808080808080U;
  uint64_t bits = 0;
  for (size_t word = 0; word < sizeof(V) / 8; ++word) {
    bits |= words[word] * 0x0002040810204081U >> 56U << (8 * word);
  }
  return bits;
}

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

// Stores the lanes of 4 or 8 bytes that a mask selects, and returns how many. It may write as far
// as a whole vector would.
template <class V>
static EVOX_INLINE int64_t store_selected(Element<V>* target, V lanes, Signed<V> mask) {
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32) {
    // For each mask of eight words, the numbers of those it selects, four bits apart.
    static constexpr struct Table {
      uint32_t orders[256]{};
      constexpr Table() {
        for (unsigned bits = 1; bits < 256; ++bits) {
          orders[bits] = orders[bits & (bits - 1)] << 4U | __builtin_ctz(bits);
        }
      }
    } kTable;
    using Words = Lanes<uint32_t, 8>;
    const unsigned bits = _mm256_movemask_ps(bit_cast<__m256>(mask));
    const Words order = splat<Words>(kTable.orders[bits]) >> Words{0, 4, 8, 12, 16, 20, 24, 28};
    store(target, _mm256_permutevar8x32_ps(bit_cast<__m256>(lanes), bit_cast<__m256i>(order)));
    return __builtin_popcount(bits) / (sizeof(Element<V>) / 4);
  }
#endif
  int64_t stored = 0;
  for (int lane = 0; lane < kLaneCount<V>; ++lane) {
    target[stored] = lanes[lane];
    stored -= mask[lane];
  }
  return stored;
}

// AVX2 has no instruction for this. Each half goes into the significand of a power of two, and only
// the last addition rounds.
template <class V>
static EVOX_INLINE V load_int64_as_double(const void* source) {
  if constexpr (kLaneCount<V> == 1) {
    return static_cast<V>(load<int64_t>(source));
  } else {
    const auto x = load<Unsigned<V>>(source);
    const auto low = bit_cast<V>((x & 0xffffffffU) | 0x4330000000000000U);
    const auto high = bit_cast<V>((x >> 32U) ^ 0x4530000080000000U);
    return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
  }
}

// An int64 that is read as a float64.
struct RealInt64 {
  int64_t value;
};

// Loads lanes from elements of their own type, float32 lanes from 16-bit floats, or float64 lanes
// from float32 or RealInt64.
template <class V, class Stored>
static EVOX_INLINE V load_widened(const Stored* source) {
  if constexpr (std::is_same_v<Stored, RealInt64>) {
    return load_int64_as_double<V>(source);
  } else if constexpr (std::is_same_v<Stored, float> && std::is_same_v<Element<V>, double>) {
    const auto narrow = load<Lanes<float, kLaneCount<V>>>(source);
    // GCC 12 would convert each half by itself.
#ifdef __AVX512F__
    if constexpr (sizeof(V) == 64) {
      return bit_cast<V>(_mm512_maskz_cvtps_pd(0xff, bit_cast<__m256>(narrow)));
    }
#endif
#ifdef __AVX2__
    if constexpr (sizeof(V) == 32) {
      return bit_cast<V>(_mm256_cvtps_pd(bit_cast<__m128>(narrow)));
    }
#endif
    return __builtin_convertvector(narrow, V);
  } else if constexpr (!kIs16BitFloat<Stored>) {
    return load<V>(source);
  } else if constexpr (kLaneCount<V> == 1) {
    return convert<V>(*source);
  } else {
    constexpr bool kIsBrain = std::is_same_v<Stored, BFloat16>;
#ifdef __AVX512F__
    if constexpr (sizeof(V) == 64) {
      const auto bits = load<__m256i>(source);
      // The unmasked forms draw false warnings from GCC 12.
      return kIsBrain ? bit_cast<V>(bit_cast<Unsigned<V>>(_mm512_maskz_cvtepu16_epi32(0xffff, bits))
                                    << 16U)
                      : bit_cast<V>(_mm512_maskz_cvtph_ps(0xffff, bits));
    }
#endif
#if defined(__AVX2__) && defined(__F16C__)
    if constexpr (sizeof(V) == 32) {
      const auto bits = load<__m128i>(source);
      return kIsBrain ? bit_cast<V>(bit_cast<Unsigned<V>>(_mm256_cvtepu16_epi32(bits)) << 16U)
                      : bit_cast<V>(_mm256_cvtph_ps(bits));
    }
#endif
    const auto bits = load<Lanes<uint16_t, kLaneCount<V>>>(source);
    const auto wide = __builtin_convertvector(bits, Unsigned<V>);
    return kIsBrain ? bit_cast<V>(wide << 16U) : evox_ops::detail::widen_float16<V>(wide);
  }
}

// Copies every second element, as far as that beats the compiler's code, and returns how many.
// GCC permutes each vector across its halves, which is slow on AMD's processors.
template <class T>
static EVOX_INLINE int64_t copy_even_in_hardware([[maybe_unused]] T* target,
                                                 [[maybe_unused]] const T* source,
                                                 [[maybe_unused]] int64_t count) {
  int64_t done = 0;
#if defined(__AVX2__) && !defined(__AVX512F__)
  constexpr int64_t kStep = 32 / sizeof(T);
  // The element after the last one that is wanted may not exist.
  for (; (sizeof(T) == 4 || sizeof(T) == 8) && done + kStep < count; done += kStep) {
    prefetch(source + 2 * done, kPrefetchBytes);
    const auto low = load<__m256>(source + 2 * done);
    const auto high = load<__m256>(source + 2 * done + kStep);
    const __m256 mixed = _mm256_shuffle_ps(low, high, sizeof(T) == 4 ? 0x88 : 0x44);
    store(target + done, _mm256_permute4x64_pd(_mm256_castps_pd(mixed), 0xd8));
  }
#endif
  return done;
}

// Converts as many leading elements as the processor has instructions for, and returns how many.
template <class To, class From>
static EVOX_INLINE int64_t convert_in_hardware([[maybe_unused]] To* target,
                                               [[maybe_unused]] const From* source,
                                               [[maybe_unused]] int64_t count) {
  int64_t done = 0;
#ifdef __F16C__
  if constexpr (std::is_same_v<From, Float16> && std::is_same_v<To, float>) {
    for (; done + 8 <= count; done += 8) {
      store(target + done, _mm256_cvtph_ps(load<__m128i>(source + done)));
    }
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Float16>) {
    for (; done + 8 <= count; done += 8) {
      store(target + done, _mm256_cvtps_ph(load<__m256>(source + done), _MM_FROUND_TO_NEAREST_INT));
    }
  }
#endif
#if defined(__AVX2__) && !defined(__AVX512DQ__)
  if constexpr (std::is_same_v<From, int64_t> && std::is_same_v<To, double>) {
    for (; done + 4 <= count; done += 4) {
      store(target + done, load_int64_as_double<Vector<double>>(source + done));
    }
  }
#endif
  return done;
}

}  // namespace evox_ops::cpu
