// A few values that one thread holds in registers, and their way from and to memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <type_traits>

#include "core/base/dtype.h"
#include "cuda/base/launch.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace evox_ops::cuda {

// The most that one instruction loads or stores.
inline constexpr int kAccessBytes = 16;

template <class T>
inline constexpr int kLanesPerAccess = kAccessBytes / sizeof(T);

// Index it only in unrolled loops, or it leaves the registers.
template <class T, int kLanes>
struct alignas(std::gcd(sizeof(T) * kLanes, size_t{kAccessBytes})) Pack {
  static constexpr int kSize = kLanes;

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

// `convert`, but a GPU has instructions for the 16-bit floats.
template <class To, class From>
EVOX_INLINE To convert_natively(From value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<From, Float16>) {
    return convert<To>(__half2float(__ushort_as_half(value.bits)));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return {__half_as_ushort(__float2half_rn(convert<float>(value)))};
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return {__bfloat16_as_ushort(__float2bfloat16_rn(convert<float>(value)))};
  } else
#endif
  {
    return convert<To>(value);
  }
}

// Whether a kernel that computes in T ever reads or writes this type. Integers become no other
// float than float64, and the wide unsigned ones none.
template <class T, class Stored>
inline constexpr bool kComputesFor =
    sizeof(Stored) <= sizeof(T) &&
    (std::is_same_v<T, double> ? !kIsExcess<Stored> : kIsFloat<T> == kIsFloat<Stored>);

// The pack of `read(lane, elements)` converted to T, where `elements` is `data` with its own type.
template <class T, int kLanes, class Read>
EVOX_INLINE Pack<T, kLanes> gather(const std::byte* data, DType dtype, const Read& read) {
  return visit_stored(dtype, [&]<class Stored>() {
    if constexpr (kComputesFor<T, Stored>) {
      const auto* elements = reinterpret_cast<const Stored*>(data);
      return make_pack<kLanes>([&](int lane) { return convert_natively<T>(read(lane, elements)); });
    } else {
      return Pack<T, kLanes>{};
    }
  });
}

template <class T>
EVOX_INLINE T get(const std::byte* data, DType dtype, int64_t offset) {
  return gather<T, 1>(data, dtype,
                      [&](int /*lane*/, const auto* elements) { return elements[offset]; })[0];
}

// Calls `writer(store)`. `store(offset, value)` writes an integer T as an integer dtype, wrapping,
// or a float as a floating-point one.
template <class T, class Writer>
EVOX_INLINE void with_store(std::byte* data, DType dtype, const Writer& writer) {
  visit_stored(dtype, [&]<class Stored>() {
    if constexpr (kComputesFor<T, Stored> && kIsFloat<T> == kIsFloat<Stored>) {
      writer([&](int64_t offset, T value) {
        reinterpret_cast<Stored*>(data)[offset] = convert_natively<Stored>(value);
      });
    }
  });
}

template <class T>
EVOX_INLINE void put(std::byte* data, DType dtype, int64_t offset, T value) {
  with_store<T>(data, dtype, [&](const auto& store) { store(offset, value); });
}

}  // namespace evox_ops::cuda
