// The vector width of this translation unit, and loops over its vectors.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "core/base/lanes.h"
#include "cpu/base/isa.h"

// The build names the instruction set of each extra copy, so a user's -march cannot rename one.
#ifndef EVOX_ISA
#define EVOX_ISA kBaseline
#endif

namespace evox_ops::cpu {

constexpr Isa kIsa = Isa::EVOX_ISA;
constexpr int kVectorBytes = kIsa == Isa::kAvx512 ? 64 : kIsa == Isa::kAvx2 ? 32 : 16;

// Whether special cases get loops of their own, which take most of the compile time. On x86-64 the
// baseline goes without, since few processors there lack AVX2.
#ifdef __x86_64__
constexpr bool kIsTuned = kIsa != Isa::kBaseline;
#else
constexpr bool kIsTuned = true;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T>
using Vector = Lanes<T, kLanes<T>>;

// 0, 1, 2, ...
template <class V>
static EVOX_INLINE V iota() {
  Element<V> lanes[kLaneCount<V>];
  for (int lane = 0; lane < kLaneCount<V>; ++lane) {
    lanes[lane] = static_cast<Element<V>>(lane);
  }
  return load<V>(lanes);
}

template <class V>
static EVOX_INLINE bool is_any_set(V mask) {
  const auto words = bit_cast<Vector<uint64_t>>(mask);
  uint64_t any = 0;
  for (int word = 0; word < kLanes<uint64_t>; ++word) {
    any |= words[word];
  }
  return any != 0;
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

// Keeps the compiler from vectorising the loop that it is in. For a loop of a few steps, that would
// only cost compile time.
static EVOX_INLINE void keep_loop_scalar() {
  asm volatile("");
}

// Calls `body.template operator()<V>(i)` so as to cover [0, count): with whole vectors of T, then
// with single elements.
template <class T, int kVectorsPerStep = 1, class Body>
static EVOX_INLINE void for_lanes(int64_t count, const Body& body) {
  constexpr int64_t kStep = int64_t{kVectorsPerStep} * kLanes<T>;
  int64_t i = 0;
  for (; kVectorsPerStep > 1 && i + kStep <= count; i += kStep) {
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < kStep; lane += kLanes<T>) {
      body.template operator()<Vector<T>>(i + lane);
    }
  }
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    body.template operator()<Vector<T>>(i);
  }
#pragma GCC unroll 1
  for (; i < count; ++i) {
    keep_loop_scalar();
    body.template operator()<T>(i);
  }
}

constexpr int kCacheLineBytes = 64;
// How far a loop that streams through memory looks ahead.
constexpr int kPrefetchBytes = 2048;

// Whether dense streams gain from a prefetch each. They gain a fifth on Intel's processors, and
// lose up to a third on AMD's.
static EVOX_INLINE bool prefetches_each_stream() {
  return is_intel;
}

// What is not needed at once should not push other data out of the first cache.
enum class Cache : uint8_t { kFirst = 3, kSecond = 2 };

// Asks for the cache line this many bytes on. It need not be valid memory.
template <Cache kCache = Cache::kFirst>
static EVOX_INLINE void prefetch(const void* data, uintptr_t bytes_ahead) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) + bytes_ahead;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer must not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(address), /*rw=*/0, static_cast<int>(kCache));
}

}  // namespace evox_ops::cpu
