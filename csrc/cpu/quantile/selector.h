// The numbers of one line at a quantile's place, in expected linear time. A sample gives a range
// that is likely to hold the place, one pass keeps the numbers inside it, and so on until few are
// left. Compare Floyd and Rivest, "Expected time bounds for selection" (1975).
#pragma once

#include <array>
#include <cstdint>

#include "core/sort/quantile.h"
#include "cpu/base/staging.h"
#include "cpu/quantile/loops.h"

namespace evox_ops::cpu {

// Converting keeps the order, and rounds no more than the result will.
inline DType selected_dtype(DType dtype) {
  return dtype == DType::kFloat32 || size_of(dtype) <= 2 ? DType::kFloat32 : DType::kFloat64;
}

struct DenseLine {
  const std::byte* data;
  DType dtype;
  int64_t length;
};

class Selector {
 public:
  explicit Selector(DType dtype);

  Bracket bracket(DenseLine line, const Quantile& quantile);
  // The positions of the bracket's two numbers, which stand at this place in a stable order.
  std::array<int64_t, 2> locate(DenseLine line, const Bracket& bracket, QuantilePlace place);

 private:
  Interval likely_range(DenseLine line, double share);
  Interval likely_range_of_long(DenseLine line, double share);
  Census sift(Scratch& kept, DenseLine line, Interval range);
  Census sift_long(Scratch& kept, DenseLine line, Interval range) const;
  int64_t find(DenseLine line, double number, int64_t skipped);
  // A short line in `dtype_`.
  const std::byte* converted(DenseLine line);

  DType dtype_;
  QuantileLoops loops_;
  BlockReader reader_;
  std::array<Scratch, 2> kept_;
  std::array<std::byte, kFewBytes> few_{};
  SampleStream stream_;
};

}  // namespace evox_ops::cpu
