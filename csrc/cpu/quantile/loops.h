// The inner loops of the Selector.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// So many numbers are placed by comparing each pair.
inline constexpr int64_t kFewNumbers = 64;
// Room for them. The loops read and write whole vectors, so a buffer of numbers has as much to
// spare.
inline constexpr int64_t kFewBytes = kFewNumbers * sizeof(double);

struct Interval {
  double low;
  double high;
};

// How many numbers lie in each part of the line that an interval cuts.
struct Census {
  int64_t numbers;
  int64_t below;
  int64_t up_to_low;
  int64_t inside;  // and equal to neither end
  int64_t up_to_high;

  EVOX_INLINE void operator+=(const Census& other) {
    *this = {numbers + other.numbers, below + other.below, up_to_low + other.up_to_low,
             inside + other.inside, up_to_high + other.up_to_high};
  }

  // The number at a place if it is an end of the interval, and else NaN.
  EVOX_INLINE double end_at(int64_t place, Interval range) const {
    return place >= below && place < up_to_low                 ? range.low
           : place >= up_to_low + inside && place < up_to_high ? range.high
                                                               : kNan<double>;
  }
};

// Draws a position from each of some equal parts of a line, so that no period in the data misleads.
// Only the time depends on the draws.
class SampleStream {
 public:
  template <class Body>
  EVOX_INLINE void for_each(int64_t length, int64_t wanted, const Body& body) {
    const auto step = static_cast<uint32_t>(smaller<int64_t>(length / wanted, UINT32_MAX));
    uint32_t state = state_;
    for (int64_t i = 0; i < wanted; ++i) {
      state += 0x9e3779b9U;  // The golden ratio spreads its multiples evenly.
      body(i, i * step + static_cast<int64_t>(uint64_t{state} * step >> 32U));
    }
    state_ = state;
  }

 private:
  uint32_t state_ = 0;
};

struct QuantileLoops {
  // Takes `wanted` of the elements, and returns how many of those are numbers.
  int64_t (*sample)(
      void* few, const void* elements, int64_t count, int64_t wanted, SampleStream& stream);
  // The numbers at two places in the order of a few elements. Before the first that is -inf, and
  // past the last number it is the last.
  Interval (*at_places)(const void* few, int64_t count, int64_t lower, int64_t upper);
  // Keeps the numbers inside. The count fits an int32.
  Census (*sift)(void* kept, const void* elements, int64_t count, Interval range);
  // The position of the first element that equals the number, after `skipped` that do. If there is
  // none it returns the count, and takes those that it passed off `skipped`.
  int64_t (*find)(const void* elements, int64_t count, double number, int64_t& skipped);
};

// For float32 or float64.
template <Isa = Isa::kAvx2>
QuantileLoops quantile_loops(DType dtype);

}  // namespace evox_ops::cpu
