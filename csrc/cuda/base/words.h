// Packs of 8- or 16-bit elements, kept as 32-bit words. Where branches join, the compiler gives
// each lane of a Pack a register, so it waits for one load to split it before it starts the next.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cuda/base/pack.h"

namespace evox_ops::cuda {

inline constexpr int kWordBytes = sizeof(uint32_t);

template <class T>
inline constexpr int kLanesPerWord = larger<int>(kWordBytes / sizeof(T), 1);

template <class T, int kLanes>
inline constexpr bool kSharesWords = kLanesPerWord<T> > 1 && kLanes % kLanesPerWord<T> == 0;

// Any other pack stays as it is.
template <class T, int kLanes>
using Words = std::conditional_t<kSharesWords<T, kLanes>,
                                 Pack<uint32_t, ceil_div(kLanes, kLanesPerWord<T>)>,
                                 Pack<T, kLanes>>;

// The words whose elements are `function(lane)`.
template <class T, int kLanes, class Function>
EVOX_INLINE Words<T, kLanes> make_words(const Function& function) {
  return bit_cast<Words<T, kLanes>>(
      make_pack<kLanes>([&](int lane) { return static_cast<T>(function(lane)); }));
}

template <class T, int kLanes>
EVOX_INLINE Words<T, kLanes> repeat_in_words(T element) {
  return make_words<T, kLanes>([&](int /*lane*/) { return element; });
}

template <class T, int kLanes>
EVOX_INLINE Words<T, kLanes> load_words(const T* first) {
  return *reinterpret_cast<const Words<T, kLanes>*>(first);
}

// The elements of a Pack, or of its Words.
template <class T, class Packed>
EVOX_INLINE auto unpack(const Packed& packed) {
  return bit_cast<Pack<T, sizeof(Packed) / sizeof(T)>>(packed);
}

// The word whose every lane is 1.
template <class T>
inline constexpr uint32_t kOnesInWord = UINT32_MAX / kHighest<std::make_unsigned_t<T>>;

// Makes each lane of a word 1, unless it is 0. No sum carries past a lane's top bit.
template <class T>
EVOX_INLINE uint32_t flag_nonzero(uint32_t word) {
  constexpr int kTopBit = 8 * sizeof(T) - 1;
  constexpr uint32_t kLowBits = ~(kOnesInWord<T> << kTopBit);
  return (((word & kLowBits) + kLowBits) | word) >> kTopBit & kOnesInWord<T>;
}

}  // namespace evox_ops::cuda
