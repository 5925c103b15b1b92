#include "cpu/quantile/bracket_loops.h"

#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

using Key = int32_t;

EVOX_INLINE float number_of_key(Key key) {
  const auto magnitude = bit_cast<float>(wrapping_abs(key));
  return key < 0 ? -magnitude : magnitude;
}

// A value for each line.
template <class T>
struct Across {
  T lanes[kBracketedLines];

  static EVOX_INLINE Across all(T value) {
    Across same{};
    for (T& lane : same.lanes) {
      lane = value;
    }
    return same;
  }
  EVOX_INLINE T& operator[](int64_t line) {
    return lanes[line];
  }
  EVOX_INLINE const T& operator[](int64_t line) const {
    return lanes[line];
  }
};

// Folds the rows of a tile into a state for each line.
template <class Absorb>
EVOX_INLINE Across<Key> fold_rows(const Key* keys, Extent extent, Key start, const Absorb& absorb) {
  using V = Vector<Key>;
  constexpr int64_t kVectors = kBracketedLines / kLanes<Key>;
  V states[kVectors];
  for (V& state : states) {
    state = splat<V>(start);
  }
  for (int64_t row = 0; row < extent.rows; ++row, keys += extent.columns) {
    for (int64_t k = 0; k < kVectors; ++k) {
      states[k] = absorb(states[k], load<V>(keys + k * kLanes<Key>), k * kLanes<Key>);
    }
  }
  return load<Across<Key>>(states);
}

EVOX_INLINE Across<Key> count_below(const Key* keys, Extent extent, const Across<Key>& limits) {
  return fold_rows(keys, extent, Key{0}, [&](auto count, auto key, int64_t line) {
    return count - (key < load<decltype(key)>(&limits[line]));  // A true lane is -1.
  });
}

// The digit at each line's place, a bit at a time, by counting those below a trial. That takes the
// same time for any data, and no lane waits for another.
Across<int16_t> select_digits(const int16_t* digits, int64_t rows, const Across<int16_t>& places) {
  using V = Vector<int16_t>;
  Across<int16_t> found{};
  for (int64_t line = 0; line < kBracketedLines; line += kLanes<int16_t>) {
    V digit = splat<V>(kLowest<int16_t>);
    for (unsigned bit = 0x8000; bit != 0; bit >>= 1U) {
      const V trial = digit ^ static_cast<int16_t>(bit);
      V below[kDigitRows] = {};
      for (int64_t row = 0; row < rows; row += kDigitRows) {
        for (int64_t k = 0; k < kDigitRows; ++k) {
          below[k] -= load<V>(digits + (row + k) * kBracketedLines + line) < trial;
        }
      }
      static_assert(kDigitRows == 4);
      digit = below[0] + below[1] + below[2] + below[3] <= load<V>(&places[line]) ? trial : digit;
    }
    store(&found[line], digit);
  }
  return found;
}

// The 16 bits from `shift` up of each key's distance above its line's `lows`, as far as they reach.
void cut_digits(
    int16_t* __restrict digits, const Key* keys, Extent extent, Across<Key> lows, int shift) {
  for (int64_t row = 0; row < extent.rows; ++row, keys += extent.columns) {
#pragma GCC unroll 1
    for (int64_t line = 0; line < kBracketedLines; ++line) {
      const uint32_t above =
          static_cast<uint32_t>(larger(keys[line], lows[line])) - static_cast<uint32_t>(lows[line]);
      digits[row * kBracketedLines + line] =
          static_cast<int16_t>(smaller<uint32_t>(above >> shift, UINT16_MAX) ^ 0x8000U);
    }
  }
}

// Narrow digits fill more lanes than keys do.
void bracket_columns(
    Bracket* brackets, void* tile, Extent extent, Quantile quantile, int16_t* digits) {
  auto* keys = static_cast<Key*>(tile);
  for (int64_t i = 0; i < extent.rows * extent.columns; i += kLanes<Key>) {
    store(keys + i, ordered_keys(load<Vector<float>>(keys + i)));
  }
  const Across<Key> counts = count_below(keys, extent, Across<Key>::all(kHighest<Key>));
  Across<int16_t> places{};
  for (int64_t line = 0; line < kBracketedLines; ++line) {
    places[line] = static_cast<int16_t>(quantile.place(counts[line]).lower);
  }
  for (int64_t i = 0; i < kDigitRows * kBracketedLines; ++i) {
    digits[extent.rows * kBracketedLines + i] = kHighest<int16_t>;
  }
  auto lows = Across<Key>::all(kLowest<Key>);
  for (int shift = 16; shift >= 0; shift -= 16) {
    cut_digits(digits, keys, extent, lows, shift);
    const Across<int16_t> found = select_digits(digits, extent.rows, places);
    for (int64_t line = 0; line < kBracketedLines; ++line) {
      lows[line] ^= static_cast<Key>(static_cast<uint32_t>(found[line] + 0x8000) << shift);
    }
  }
  const Across<Key> nexts =
      fold_rows(keys, extent, kHighest<Key>, [&](auto least, auto key, int64_t line) {
        return key > load<decltype(key)>(&lows[line]) ? smaller(least, key) : least;
      });
  const Across<Key> below_nexts = count_below(keys, extent, nexts);
  for (int64_t line = 0; line < extent.columns; ++line) {
    const Key high = below_nexts[line] > places[line] + 1 ? lows[line] : nexts[line];
    brackets[line] = {counts[line], number_of_key(lows[line]), number_of_key(high)};
  }
}

}  // namespace

template <Isa>
BracketLoop bracket_loop() {
  return bracket_columns;
}

template BracketLoop bracket_loop<kIsa>();

}  // namespace evox_ops::cpu
