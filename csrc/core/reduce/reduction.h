// What follows from a reduction's row: its traits, and the type in which it accumulates.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/reducers/counted.h"

namespace evox_ops {

struct ReductionTraits {
  const char* name;
  Domain domain;
  Copies copies;
  Flag flag;
  Scaling scaling;
};

constexpr ReductionTraits traits_of(Reduction reduction) {
  return visit_row(reduction, []<class R, Domain kDomain>(ReductionRow<R, kDomain> row) {
    return ReductionTraits{row.name, kDomain, row.copies, row.flag, R::kScaling};
  });
}

constexpr bool is_indexed(Reduction reduction) {
  return traits_of(reduction).domain == Domain::kIndexed;
}

constexpr bool is_selection(Reduction reduction) {
  return traits_of(reduction).domain == Domain::kSelection || is_indexed(reduction);
}

// The type of the state when `count` elements of `input` are reduced. An index is as wide as the
// value beside it, so a long indexed reduction needs 64-bit values.
constexpr DType accumulator_dtype(Reduction reduction, DType input, int64_t count) {
  const bool needs_64_bits = size_of(input) == 8 || count >= std::numeric_limits<int32_t>::max();
  if (is_indexed(reduction)) {
    if (is_floating(input)) {
      return needs_64_bits ? DType::kFloat64 : DType::kFloat32;
    }
    return needs_64_bits ? DType::kInt64 : DType::kInt32;
  }
  if (traits_of(reduction).domain == Domain::kCounted && count > int64_t{1} << 24U) {
    return DType::kFloat64;
  }
  if (is_floating(input) || is_selection(reduction)) {
    return arithmetic_dtype(input);
  }
  return traits_of(reduction).domain == Domain::kReal ? DType::kFloat64 : DType::kInt64;
}

// Whether the kernel must put the value of R's identity in the place of a NaN, in order to skip it.
template <class R, class T>
inline constexpr bool kSkipsByStandIn = kIsFloat<T> && std::is_void_v<typename R::SkippingNan>;

// The index that `skip_nan` gives.
template <class State>
EVOX_INLINE auto index_of_number(State state) {
  return state.value == state.value ? state.extra : -1;
}

// Calls `visitor.template operator()<Reducer, T>()`, for a dtype from accumulator_dtype.
template <class Visitor>
decltype(auto) visit_reduction(Reduction reduction,
                               DType accumulator,
                               bool skips_nan,
                               const Visitor& visitor) {
  const auto floats = [&]<class R>(std::type_identity<R>) {
    return accumulator == DType::kFloat32 ? visitor.template operator()<R, float>()
                                          : visitor.template operator()<R, double>();
  };
  return visit_row(reduction, [&]<class R, Domain kDomain>(ReductionRow<R, kDomain>) {
    if (!is_floating(accumulator)) {
      if constexpr (kDomain == Domain::kRing) {
        return visitor.template operator()<R, int64_t>();
      } else if constexpr (kDomain == Domain::kSelection) {
        return visit_integer(accumulator, [&]<class T>() {
          return visitor.template operator()<typename R::ForIntegers, T>();
        });
      } else if constexpr (kDomain == Domain::kIndexed) {
        return accumulator == DType::kInt32
                   ? visitor.template operator()<typename R::ForIntegers, int32_t>()
                   : visitor.template operator()<typename R::ForIntegers, int64_t>();
      }
    }
    if constexpr (!kSkipsByStandIn<R, float>) {
      if (skips_nan) {
        return floats(std::type_identity<typename R::SkippingNan>());
      }
    }
    return floats(std::type_identity<R>());
  });
}

// A result that left the accumulator's range is computed again from inputs times a power of two
// (Blue, 1978).
template <class T>
struct Rescaling {
  static constexpr bool kIsFloat32 = sizeof(T) == 4;
  // With these, 2^63 elements can neither overflow nor lose more than rounding to underflow.
  static constexpr T kShrink = static_cast<T>(kIsFloat32 ? 0x1p-96 : 0x1p-600);
  static constexpr T kGrow = static_cast<T>(kIsFloat32 ? 0x1p90 : 0x1p600);
  static constexpr T kTinyNorm = static_cast<T>(kIsFloat32 ? 0x1p-32 : 0x1p-450);

  Scaling scaling;

  EVOX_INLINE bool must_shrink(T result) const {
    return (wrapping_abs(result) == kHighest<T>) | (scaling.overflows_to_nan & (result != result));
  }
  EVOX_INLINE bool must_grow(T result) const {
    return scaling.underflows & (result < kTinyNorm);
  }

  // The final result, from the first and from that for scaled elements.
  EVOX_INLINE T unscaled(T first, T scaled, T scale) const {
    // Large elements overflow as they grow. They are equal, if the first result was tiny.
    if (scale == kGrow && !(scaled < kHighest<T>)) {
      return first;
    }
    if (scaling.takes_log) {
      // A small sum is here because it is not positive, which underflow could have changed.
      const T result = scaled - natural_log(scale);
      return result > 0 ? result : first;
    }
    return scaling.degree == 2 ? scaled / scale / scale : scaled / scale;
  }
};

// Only these dtypes span enough of their accumulator's range to need it.
constexpr bool may_need_rescaling(Reduction reduction, DType input) {
  return traits_of(reduction).scaling.degree > 0 && is_floating(input) && input != DType::kFloat16;
}

}  // namespace evox_ops
