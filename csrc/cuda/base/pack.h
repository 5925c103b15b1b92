// A few values that one thread holds in registers, and their way from and to memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/base/dtype.h"
#include "cuda/base/launch.h"

namespace evox_ops::cuda {

// The most that one instruction loads or stores.
inline constexpr int kAccessBytes = 16;

template <class T>
inline constexpr int kLanesPerAccess = kAccessBytes / sizeof(T);

// Index it only in unrolled loops, or it leaves the registers.
template <class T, int kLanes>
struct alignas(smaller<size_t>(sizeof(T) * kLanes, kAccessBytes)) Pack {
  T lanes[kLanes];

  EVOX_INLINE T& operator[](int lane) {
    return lanes[lane];
  }
  EVOX_INLINE const T& operator[](int lane) const {
    return lanes[lane];
  }
};

// The pack of `function(lane)`.
template <int kLanes, class Function>
EVOX_INLINE auto make_pack(const Function& function) {
  Pack<decltype(function(0)), kLanes> pack;
  EVOX_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    pack[lane] = function(lane);
  }
  return pack;
}

// The elements of `dtype` at these offsets, converted to T. Only integers convert to integers,
// and the wide unsigned ones to nothing else.
template <class T, int kLanes>
EVOX_INLINE Pack<T, kLanes> gather(const std::byte* data,
                                   DType dtype,
                                   const Pack<int64_t, kLanes>& offsets) {
  return visit_stored(dtype, [&]<class Stored>() {
    if constexpr (std::is_integral_v<T> ? kIsFloat<Stored> : kIsExcess<Stored>) {
      return Pack<T, kLanes>{};
    } else {
      const auto* elements = reinterpret_cast<const Stored*>(data);
      return make_pack<kLanes>([&](int lane) { return convert<T>(elements[offsets[lane]]); });
    }
  });
}

// Stores an integer as an integer dtype, wrapping, or a float as a floating-point one.
template <class T>
EVOX_INLINE void put(std::byte* data, DType dtype, int64_t offset, T value) {
  visit_stored(dtype, [&]<class Stored>() {
    if constexpr (kIsFloat<T> == kIsFloat<Stored>) {
      reinterpret_cast<Stored*>(data)[offset] = convert<Stored>(value);
    }
  });
}

}  // namespace evox_ops::cuda
