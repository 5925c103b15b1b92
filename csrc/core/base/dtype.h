// The element types that kernels know, and the conversions between them.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/base/lanes.h"

namespace evox_ops {

enum class DType : uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kUInt16,
  kUInt32,
  kUInt64,
  kBits128,  // complex128, which is only ever copied
};

// Any byte but 0 is true.
struct Bool {
  uint8_t byte;
};

// A wide unsigned integer, for where only order matters. It converts to and from the signed number
// that is lower by half the range, and so shares the kernels of T.
template <class T>
struct Excess {
  using Signed = T;
  using Bits = std::make_unsigned_t<T>;
  static constexpr Bits kTopBit = Bits{1} << (8 * sizeof(T) - 1);
  Bits bits;
};

struct Float16 {
  static constexpr int16_t kInfinityBits = 0x7c00;
  uint16_t bits;
};

struct BFloat16 {
  static constexpr int16_t kInfinityBits = 0x7f80;
  uint16_t bits;
};

struct Bits128 {
  uint64_t low;
  uint64_t high;
};

struct Bounds {
  int64_t low;
  int64_t high;
};

template <class T>
inline constexpr bool kIs16BitFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
inline constexpr bool kIsFloat = std::is_floating_point_v<T> || kIs16BitFloat<T>;
template <class T>
inline constexpr bool kIsExcess = false;
template <class T>
inline constexpr bool kIsExcess<Excess<T>> = true;

// The extremes of a built-in type: the infinities for floating point.
template <class T>
inline constexpr T kHighest = std::is_floating_point_v<T> ? std::numeric_limits<T>::infinity()
                                                          : std::numeric_limits<T>::max();
template <class T>
inline constexpr T kLowest =
    std::is_floating_point_v<T> ? static_cast<T>(-kHighest<T>) : std::numeric_limits<T>::min();
template <class T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

// Calls `visitor.template operator()<T>()` with the type in which kernels compare a dtype, any but
// kBits128. Bool is visited as uint8_t holding 0 or 1, and a wide unsigned integer as a signed one.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::kInt8:
      return visitor.template operator()<int8_t>();
    case DType::kInt16:
    case DType::kUInt16:
      return visitor.template operator()<int16_t>();
    case DType::kInt32:
    case DType::kUInt32:
      return visitor.template operator()<int32_t>();
    case DType::kInt64:
    case DType::kUInt64:
      return visitor.template operator()<int64_t>();
    case DType::kFloat16:
      return visitor.template operator()<Float16>();
    case DType::kBFloat16:
      return visitor.template operator()<BFloat16>();
    case DType::kFloat32:
      return visitor.template operator()<float>();
    case DType::kFloat64:
      return visitor.template operator()<double>();
    default:
      return visitor.template operator()<uint8_t>();
  }
}

// The same for a dtype that is known not to be floating-point.
template <class Visitor>
constexpr decltype(auto) visit_integer(DType dtype, const Visitor& visitor) {
  return visit_dtype(dtype, [&]<class T>() -> decltype(auto) {
    return visitor.template operator()<std::conditional_t<kIsFloat<T>, int64_t, T>>();
  });
}

// The same with the type in a tensor's memory, for code that reads or writes that.
template <class Visitor>
constexpr decltype(auto) visit_stored(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::kBool:
      return visitor.template operator()<Bool>();
    case DType::kUInt16:
      return visitor.template operator()<Excess<int16_t>>();
    case DType::kUInt32:
      return visitor.template operator()<Excess<int32_t>>();
    case DType::kUInt64:
      return visitor.template operator()<Excess<int64_t>>();
    default:
      return visit_dtype(dtype, visitor);
  }
}

// The same for code that only moves elements, and so needs one instance per size.
template <class Visitor>
constexpr decltype(auto) visit_size(int64_t bytes, const Visitor& visitor) {
  switch (bytes) {
    case 1:
      return visitor.template operator()<int8_t>();
    case 2:
      return visitor.template operator()<int16_t>();
    case 4:
      return visitor.template operator()<int32_t>();
    case 8:
      return visitor.template operator()<int64_t>();
    default:
      return visitor.template operator()<Bits128>();
  }
}

EVOX_INLINE constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::kInt16:
    case DType::kUInt16:
    case DType::kFloat16:
    case DType::kBFloat16:
      return 2;
    case DType::kInt32:
    case DType::kUInt32:
    case DType::kFloat32:
      return 4;
    case DType::kInt64:
    case DType::kUInt64:
    case DType::kFloat64:
      return 8;
    case DType::kBits128:
      return 16;
    default:
      return 1;
  }
}

EVOX_INLINE constexpr bool is_floating(DType dtype) {
  return dtype >= DType::kFloat16 && dtype <= DType::kFloat64;
}

// The built-in dtype that kernels convert `dtype` to, in order to work on it.
EVOX_INLINE constexpr DType arithmetic_dtype(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return DType::kUInt8;
    case DType::kUInt16:
      return DType::kInt16;
    case DType::kUInt32:
      return DType::kInt32;
    case DType::kUInt64:
      return DType::kInt64;
    case DType::kFloat16:
    case DType::kBFloat16:
      return DType::kFloat32;
    default:
      return dtype;
  }
}

// Whether elements must go through `convert`, or may be used as they lie.
EVOX_INLINE constexpr bool needs_conversion(DType from, DType to) {
  return from != to || from == DType::kBool;
}

namespace detail {

// These have no branches, so that loops over them vectorise.

EVOX_INLINE float widen(BFloat16 x) {
  return bit_cast<float>(uint32_t{x.bits} << 16U);
}

// For float32 lanes V, each from the low half of a lane of `bits`.
template <class V>
EVOX_INLINE V widen_float16(Unsigned<V> bits) {
  using U = Unsigned<V>;
  const U magnitude = bits & 0x7fffU;
  const U rebias = magnitude >= 0x7c00U ? splat<U>(224U << 23U) : splat<U>(112U << 23U);
  // Next to 0.5, float32 values are spaced like float16's subnormals.
  const V subnormal = bit_cast<V>(magnitude + bit_cast<uint32_t>(0.5F)) - 0.5F;
  const U wide = magnitude < 0x400U ? bit_cast<U>(subnormal) : (magnitude << 13U) + rebias;
  return bit_cast<V>(wide | (bits & 0x8000U) << 16U);
}

EVOX_INLINE float widen(Float16 x) {
  return widen_float16<float>(x.bits);
}

EVOX_INLINE BFloat16 narrow_to_bfloat16(float x) {
  const auto bits = bit_cast<uint32_t>(x);
  const uint32_t nearest_even = (bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U;
  return {static_cast<uint16_t>(x == x ? nearest_even : bits >> 16U | 0x40U)};
}

EVOX_INLINE Float16 narrow_to_float16(float x) {
  const float magnitude = wrapping_abs(x);
  const auto bits = bit_cast<uint32_t>(magnitude);
  // Next to 0.5, float32 values are spaced like float16's subnormals, so the addition rounds.
  const uint32_t subnormal = bit_cast<uint32_t>(magnitude + 0.5F) - bit_cast<uint32_t>(0.5F);
  const uint32_t normal = (bits - (112U << 23U) + 0xfffU + (bits >> 13U & 1U)) >> 13U;
  const uint32_t number = magnitude < 0x1p-14F ? subnormal : smaller(normal, 0x7c00U);
  const uint32_t sign = bit_cast<uint32_t>(x) >> 16U & 0x8000U;
  return {static_cast<uint16_t>((x == x ? number : 0x7e00U) | sign)};
}

}  // namespace detail

// Converts as torch does; the 16-bit floats go through float32. A floating-point value must fit an
// integer `To`. A Bool comes out as 0 or 1, even as a Bool.
template <class To, class From>
EVOX_INLINE To convert(From value) {
  if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(static_cast<uint8_t>(value.byte != 0));
  } else if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsExcess<From>) {
    return convert<To>(static_cast<typename From::Signed>(value.bits ^ From::kTopBit));
  } else if constexpr (kIs16BitFloat<From>) {
    return convert<To>(detail::widen(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<uint8_t>(value != 0)};
  } else if constexpr (kIsExcess<To>) {
    return {static_cast<typename To::Bits>(static_cast<typename To::Bits>(value) ^ To::kTopBit)};
  } else if constexpr (std::is_same_v<To, Float16>) {
    return detail::narrow_to_float16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return detail::narrow_to_bfloat16(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace evox_ops
