// What a device implements for nearest and dominance_sum.
#pragma once

#include <cstdint>
#include <optional>

#include "core/base/operands.h"

namespace evox_ops {

enum class Metric : uint8_t { kEuclidean, kAngle, kPlus };

// Each row of x is a query, and is compared with the rows of y, its candidates. Both have one
// dtype.
struct SearchCall {
  Dims batch;
  int64_t queries{};
  int64_t candidates{};  // may be 0; fits int32
  int64_t columns{};     // at least 1
  Input x;               // [batch..., queries, columns]
  Input y;               // [batch..., candidates, columns]
};

// For float32 or float64 points.
struct NearestOptions {
  int64_t k{};
  Metric metric{};
  bool skips_own_row{};  // y is x
  Output distances;      // [batch..., queries, k], contiguous, of the points' dtype
  Output indices;        // the same, of int64
};

struct SearchKernels {
  void (*nearest)(const SearchCall& call, const NearestOptions& options);
  // The points are float32, float64 or int64. `weight` is [batch..., candidates], and has the dtype
  // of `out`, which is contiguous: one of the same three. Without it each weighs 1, as int64.
  void (*dominance_sum)(const SearchCall& call,
                        const std::optional<Input>& weight,
                        const Output& out);

  static const SearchKernels kCpu;
  static const SearchKernels kCuda;
};

// Calls `visitor.template operator()<T>()` for one of those three dtypes.
template <class Visitor>
decltype(auto) visit_search_dtype(DType dtype, const Visitor& visitor) {
  if (dtype == DType::kInt64) {
    return visitor.template operator()<int64_t>();
  }
  return dtype == DType::kFloat32 ? visitor.template operator()<float>()
                                  : visitor.template operator()<double>();
}

// The type in which weights of type W are added up.
template <class W>
using Total = std::conditional_t<std::is_integral_v<W>, int64_t, double>;

}  // namespace evox_ops
