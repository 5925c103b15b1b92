// The inner loops of quantiles. They work on ordered keys: signed integers as wide as the floats
// that they stand for, of which the highest is NaN.
#pragma once

#include <cstdint>

#include "core/sort/quantile.h"
#include "cpu/base/block.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

inline constexpr int64_t kBracketedLines = 16;
// Digits are counted this many rows at a time.
inline constexpr int64_t kDigitRows = 4;

template <class T>
EVOX_INLINE T number_of_key(Signed<T> key) {
  const T magnitude = bit_cast<T>(wrapping_abs(key));
  return key < 0 ? -magnitude : magnitude;
}

// Of the keys that are not NaN.
struct NumberRange {
  int64_t count;
  int64_t lowest;
  int64_t highest;
};

struct QuantileLoops {
  // In place.
  NumberRange (*make_keys)(void* elements, int64_t count);
  // Moves the few keys that lie in a range to the front, and returns how many there are.
  int64_t (*sift)(void* keys, int64_t count, NumberRange range);
  // The highest key if there is none.
  int64_t (*least_above)(const void* keys, int64_t count, int64_t limit);
  // Each column of `keys` is a line. A row of kBracketedLines keys is read where each row starts.
  // `digits` has room for such rows, and kDigitRows more. Their count fits an int16.
  void (*bracket_columns)(
      Bracket* brackets, const void* keys, Extent extent, Quantile quantile, int16_t* digits);
};

// For float32 or float64.
template <Isa = Isa::kAvx2>
QuantileLoops quantile_loops(DType dtype);

}  // namespace evox_ops::cpu
