// Lets one function serve a scalar and a GCC/Clang vector of scalars. Such a function is a template
// on `V`, and selects with `mask ? a : b`, joining masks with `&`, `|` and `!`.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

// Always inlined, so that no copy built for one instruction set can be linked in for another.
// A build for one instruction set may define it as `inline`, which compiles faster.
#ifdef __CUDACC__
#define EVOX_INLINE __host__ __device__ __forceinline__
#elif !defined(EVOX_INLINE)
#define EVOX_INLINE inline __attribute__((always_inline))
#endif

namespace evox_ops {
namespace detail {

template <class T, int kCount>
struct LanesOf {
  using type [[gnu::vector_size(sizeof(T) * kCount)]] = T;
};
template <class T>
struct LanesOf<T, 1> {
  using type = T;
};

template <class V, bool = std::is_arithmetic_v<V>>
struct ElementOf {
  using type = V;
};
template <class V>
struct ElementOf<V, false> {
  using type = std::remove_cvref_t<decltype(V{}[0])>;
};

}  // namespace detail

template <class T, int kCount>
using Lanes = typename detail::LanesOf<T, kCount>::type;

template <class V>
using Element = typename detail::ElementOf<V>::type;

template <class V>
inline constexpr int kLaneCount = sizeof(V) / sizeof(Element<V>);  // NOLINT(*-sizeof-expression)

template <class V>
inline constexpr bool kHasFloatLanes = std::is_floating_point_v<Element<V>>;

template <int kBytes>
using SignedOfSize = std::conditional_t<
    kBytes == 1,
    int8_t,
    std::conditional_t<kBytes == 2, int16_t, std::conditional_t<kBytes == 4, int32_t, int64_t>>>;

// Integer lanes as many and as wide as V's.
template <class V>
using Signed = Lanes<SignedOfSize<sizeof(Element<V>)>, kLaneCount<V>>;
template <class V>
using Unsigned = Lanes<std::make_unsigned_t<SignedOfSize<sizeof(Element<V>)>>, kLaneCount<V>>;

template <class To, class From>
EVOX_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Subtracting zero, unlike adding it, keeps the sign of -0.
template <class V>
EVOX_INLINE V splat(Element<V> value) {
  return static_cast<V>(value - V{});
}

// On a GPU, where memcpy moves single bytes, the address must be aligned for V.
template <class V>
EVOX_INLINE V load(const void* source) {
#ifdef __CUDA_ARCH__
  return *static_cast<const V*>(source);
#else
  V value;
  memcpy(&value, source, sizeof(V));
  return value;
#endif
}

template <class V>
EVOX_INLINE void store(void* target, const V& value) {
#ifdef __CUDA_ARCH__
  *static_cast<V*>(target) = value;
#else
  memcpy(target, &value, sizeof(V));
#endif
}

// Integer arithmetic that wraps. It goes through unsigned lanes, and `1U *` stops C++ from
// promoting narrow scalars back to int.
template <class V>
EVOX_INLINE V wrapping_add(V a, V b) {
  if constexpr (kHasFloatLanes<V>) {
    return a + b;
  } else {
    return bit_cast<V>(
        static_cast<Unsigned<V>>(bit_cast<Unsigned<V>>(a) + bit_cast<Unsigned<V>>(b)));
  }
}

template <class V>
EVOX_INLINE V wrapping_multiply(V a, V b) {
  if constexpr (kHasFloatLanes<V>) {
    return a * b;
  } else {
    return bit_cast<V>(
        static_cast<Unsigned<V>>(1U * bit_cast<Unsigned<V>>(a) * bit_cast<Unsigned<V>>(b)));
  }
}

template <class V>
EVOX_INLINE V wrapping_abs(V a) {
  using U = Unsigned<V>;
  if constexpr (kHasFloatLanes<V>) {
    return bit_cast<V>(bit_cast<U>(a) & (~U{} >> 1));
  } else {
    return a < 0 ? bit_cast<V>(static_cast<U>(U{} - bit_cast<U>(a))) : a;
  }
}

// Both return `a` unless `b` compares better.
template <class T>
EVOX_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
EVOX_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

// Division that rounds up or down, for a dividend of either sign and a positive divisor.
EVOX_INLINE constexpr int64_t ceil_div(int64_t dividend, int64_t divisor) {
  return dividend / divisor + static_cast<int64_t>(dividend % divisor > 0);
}

EVOX_INLINE constexpr int64_t floor_div(int64_t dividend, int64_t divisor) {
  return dividend / divisor - static_cast<int64_t>(dividend % divisor < 0);
}

}  // namespace evox_ops
