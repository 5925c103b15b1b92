// How elements compare: for selections, for `switch` labels and for sorting.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/base/lanes.h"

namespace evox_ops {

// IEEE comparisons on lanes that hold elements of type T.
template <class T>
struct Order {
  using Lane = T;

  template <class V>
  static EVOX_INLINE auto is_nan(V a) {
    return a != a;
  }
  template <class V>
  static EVOX_INLINE auto at_least(V a, V b) {
    return a >= b;
  }
};

// 16-bit floats compare by their bits, twice as many at a time as they would through float32.
template <class T>
  requires kIs16BitFloat<T>
struct Order<T> {
  using Lane = int16_t;

  template <class V>
  static EVOX_INLINE auto is_nan(V a) {
    return (a & INT16_MAX) > T::kInfinityBits;
  }
  template <class V>
  static EVOX_INLINE auto at_least(V a, V b) {
    return (as_integer(a) >= as_integer(b)) & !(is_nan(a) | is_nan(b));
  }

 private:
  template <class V>
  static EVOX_INLINE V as_integer(V a) {
    const auto magnitude = static_cast<V>(a & INT16_MAX);
    return a < 0 ? static_cast<V>(-magnitude) : magnitude;
  }
};

template <class T>
EVOX_INLINE bool is_nan([[maybe_unused]] T value) {
  if constexpr (kIsFloat<T>) {
    return Order<T>::is_nan(bit_cast<typename Order<T>::Lane>(value));
  } else {
    return false;
  }
}

// Whether `a` is picked over `b`. It is on a tie, and if it is NaN.
template <class T, class V>
EVOX_INLINE auto holds_as_maximum(V a, V b) {
  return Order<T>::at_least(a, b) | Order<T>::is_nan(a);
}

template <class T, class V>
EVOX_INLINE auto holds_as_minimum(V a, V b) {
  return Order<T>::at_least(b, a) | Order<T>::is_nan(a);
}

template <class T, class V>
EVOX_INLINE V maximum(V a, V b) {
  return holds_as_maximum<T>(a, b) ? a : b;
}

template <class T, class V>
EVOX_INLINE V minimum(V a, V b) {
  return holds_as_minimum<T>(a, b) ? a : b;
}

enum class Selection : uint8_t { kMaximum, kMinimum, kClamp };

// `c` counts only for kClamp.
template <Selection kSelection, class T, class V>
EVOX_INLINE V apply_selection(V a, V b, V c) {
  if constexpr (kSelection == Selection::kMaximum) {
    return maximum<T>(a, b);
  } else if constexpr (kSelection == Selection::kMinimum) {
    return minimum<T>(a, b);
  } else {
    return minimum<T>(maximum<T>(a, b), c);
  }
}

// The value that a `switch` label picks: clamp(ceil(label), 0, last), and `last` for NaN.
template <class T>
EVOX_INLINE int32_t label_to_choice(T label, int32_t last) {
  if constexpr (!std::is_arithmetic_v<T>) {
    return label_to_choice(convert<std::conditional_t<kIsFloat<T>, float, int32_t>>(label), last);
  } else if constexpr (std::is_floating_point_v<T>) {
    constexpr T kCeiling = 0x7fffff80;  // the highest float32 that fits int32
    const T bounded = larger(label < kCeiling ? label : kCeiling, T{0});
    const auto whole = static_cast<int32_t>(bounded);
    return smaller(whole + static_cast<int32_t>(static_cast<T>(whole) < bounded), last);
  } else {
    using Wide = std::common_type_t<T, int32_t>;
    return static_cast<int32_t>(smaller<Wide>(larger<Wide>(label, 0), last));
  }
}

template <class T>
using SortKey = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// An unsigned integer of T's width that sorts as `value` does. The two zeros share a key, and all
// NaNs share the highest.
template <class T>
EVOX_INLINE SortKey<T> sort_key(T value) {
  using Key = SortKey<T>;
  using Bits = std::make_unsigned_t<SignedOfSize<sizeof(T)>>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  const Key bits = bit_cast<Bits>(value);
  if constexpr (std::is_same_v<T, Bool>) {
    return convert<Key>(value);
  } else if constexpr (std::is_unsigned_v<T> || kIsExcess<T>) {
    return bits;
  } else if constexpr (std::is_integral_v<T>) {
    return bits ^ kSign;
  } else {
    const Key magnitude = bits & (kSign - 1);
    const Key number = bits >= kSign ? kSign - magnitude : kSign + magnitude;
    return is_nan(value) ? kSign + (kSign - 1) : number;
  }
}

}  // namespace evox_ops
