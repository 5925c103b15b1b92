// Places among sorted keys, where equal keys share the mean of theirs.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/base/order.h"

namespace evox_ops {

template <class T>
EVOX_INLINE bool is_key_of_nan(SortKey<T> key) {
  return kIsFloat<T> && key == ~SortKey<T>{0} >> 8 * (sizeof(SortKey<T>) - sizeof(T));
}

// The element that has a sort key. A zero is +0.
template <class T>
EVOX_INLINE T of_sort_key(SortKey<T> key) {
  using Bits = std::make_unsigned_t<SignedOfSize<sizeof(T)>>;
  constexpr SortKey<T> kSign = SortKey<T>{1} << (8 * sizeof(T) - 1);
  if constexpr (kIsFloat<T>) {
    key = key >= kSign ? key - kSign : kSign | (kSign - key);
  } else if constexpr (std::is_signed_v<T>) {
    key ^= kSign;
  }
  return bit_cast<T>(static_cast<Bits>(key));
}

// The last position on the way to `limit` whose key is the one at `position`. Doubling steps find
// it, so an element with no tie costs one look.
template <class KeyAt>
EVOX_INLINE int64_t end_of_tie(const KeyAt& key_at, int64_t position, int64_t limit) {
  const auto key = key_at(position);
  const int64_t direction = limit < position ? -1 : 1;
  const auto moves_by = [&](int64_t step) {
    const bool ties =
        step <= (limit - position) * direction && key_at(position + step * direction) == key;
    position += ties ? step * direction : 0;
    return ties;
  };
  int64_t step = 1;
  while (moves_by(step)) {
    step *= 2;
  }
  for (step /= 2; step > 0; step /= 2) {
    moves_by(step);
  }
  return position;
}

// Positions count from 0, and places from 1.
EVOX_INLINE double shared_place(int64_t first, int64_t last) {
  return static_cast<double>(first + last) / 2 + 1;
}

}  // namespace evox_ops
