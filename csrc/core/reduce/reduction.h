// The reductions over dims: which reducer each one is, and in what type it accumulates.
#pragma once

#include <cstdint>
#include <limits>

#include "core/base/dtype.h"
#include "core/reducers/reducers.h"

namespace evox_ops {

enum class Reduction : uint8_t {
  // Integers give int64.
  kSum,
  kSumSquare,
  kL1,
  kMultiply,
  // Integers give floats.
  kAverage,
  kL2,
  kLogSum,
  kLogSumExp,
  // Selections.
  kMax,
  kMin,
  // Selections with their index.
  kArgMax,
  kArgMin,
  kNanArgMax,
  kNanArgMin,
};

constexpr bool is_selection(Reduction reduction) {
  return reduction >= Reduction::kMax;
}

constexpr bool is_indexed(Reduction reduction) {
  return reduction >= Reduction::kArgMax;
}

constexpr bool is_always_floating(Reduction reduction) {
  return reduction >= Reduction::kAverage && !is_selection(reduction);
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
  if (is_floating(input) || is_selection(reduction)) {
    return arithmetic_dtype(input);
  }
  return is_always_floating(reduction) ? DType::kFloat64 : DType::kInt64;
}

// Calls `visitor.template operator()<Reducer, T>()`, for a dtype from accumulator_dtype.
template <class Visitor>
decltype(auto) visit_reduction(Reduction reduction, DType accumulator, const Visitor& visitor) {
  using namespace reducers;
  const auto floats = [&]<class R>(R) -> decltype(auto) {
    return accumulator == DType::kFloat32 ? visitor.template operator()<R, float>()
                                          : visitor.template operator()<R, double>();
  };
  const auto sums = [&]<class R>(R reducer) -> decltype(auto) {
    return is_floating(accumulator) ? floats(reducer) : visitor.template operator()<R, int64_t>();
  };
  const auto extremes = [&]<class R>(R) -> decltype(auto) {
    return visit_dtype(accumulator, [&]<class T>() -> decltype(auto) {
      return visitor.template operator()<R, std::conditional_t<kIs16BitFloat<T>, float, T>>();
    });
  };
  // Integers have no NaN to skip.
  const auto indexed = [&]<class R, class ForIntegers>(R reducer, ForIntegers) -> decltype(auto) {
    if (is_floating(accumulator)) {
      return floats(reducer);
    }
    return accumulator == DType::kInt32 ? visitor.template operator()<ForIntegers, int32_t>()
                                        : visitor.template operator()<ForIntegers, int64_t>();
  };
  switch (reduction) {
    case Reduction::kSum:
      return sums(Sum{});
    case Reduction::kSumSquare:
      return sums(SumSquare{});
    case Reduction::kL1:
      return sums(L1{});
    case Reduction::kMultiply:
      return sums(Product{});
    case Reduction::kAverage:
      return floats(Average{});
    case Reduction::kL2:
      return floats(L2{});
    case Reduction::kLogSum:
      return floats(LogSum{});
    case Reduction::kLogSumExp:
      return floats(LogSumExp{});
    case Reduction::kMax:
      return extremes(Max{});
    case Reduction::kMin:
      return extremes(Min{});
    case Reduction::kArgMax:
      return indexed(Arg<Max>{}, Arg<Max>{});
    case Reduction::kArgMin:
      return indexed(Arg<Min>{}, Arg<Min>{});
    case Reduction::kNanArgMax:
      return indexed(Arg<NanMax>{}, Arg<Max>{});
    case Reduction::kNanArgMin:
      break;
  }
  return indexed(Arg<NanMin>{}, Arg<Min>{});
}

// `average` and `l2` can leave the accumulator's range although their result fits. Both scale with
// their input, so such a result is computed again from inputs times a power of two (Blue, 1978).
template <class T>
struct Rescaling {
  static constexpr bool kIsFloat32 = sizeof(T) == 4;
  // With these, 2^63 elements can neither overflow nor lose more than rounding to underflow.
  static constexpr T kShrink = static_cast<T>(kIsFloat32 ? 0x1p-96 : 0x1p-600);
  static constexpr T kGrow = static_cast<T>(kIsFloat32 ? 0x1p90 : 0x1p600);
  static constexpr T kTinyNorm = static_cast<T>(kIsFloat32 ? 0x1p-32 : 0x1p-450);

  // Overflows of both signs make an average NaN.
  static EVOX_INLINE bool must_shrink(Reduction reduction, T result) {
    return (wrapping_abs(result) == kHighest<T>) |
           ((reduction == Reduction::kAverage) & (result != result));
  }
  static EVOX_INLINE bool must_grow(Reduction reduction, T result) {
    return (reduction == Reduction::kL2) & (result < kTinyNorm);
  }
};

// Only these dtypes span enough of their accumulator's range to need it.
constexpr bool may_need_rescaling(Reduction reduction, DType input) {
  return (reduction == Reduction::kAverage || reduction == Reduction::kL2) && is_floating(input) &&
         input != DType::kFloat16;
}

}  // namespace evox_ops
