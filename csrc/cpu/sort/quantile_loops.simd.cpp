#include "cpu/sort/quantile_loops.h"

#include <type_traits>

#include "cpu/base/intrinsics.h"

namespace evox_ops::cpu {
namespace {

template <class T>
NumberRange make_keys(void* elements, int64_t count) {
  using Key = Signed<T>;
  constexpr Key kNanKey = kHighest<Key>;
  const Key infinity = bit_cast<Key>(kHighest<T>);
  Key numbers = 0;
  Key lowest = kNanKey;
  Key highest = kLowest<Key>;
  for (int64_t i = 0; i < count; ++i) {
    Key* place = static_cast<Key*>(elements) + i;
    const Key bits = load<Key>(place);
    const Key magnitude = bits & kHighest<Key>;
    const Key is_number = -static_cast<Key>(magnitude <= infinity);
    const Key key = ((bits < 0 ? -magnitude : magnitude) & is_number) | (kNanKey & ~is_number);
    store(place, key);
    numbers -= is_number;
    lowest = smaller(lowest, key);
    highest = larger(highest, key ^ ~is_number);  // For a NaN, that is the lowest.
  }
  return {numbers, lowest, highest};
}

template <class Key>
int64_t sift(void* block, int64_t count, NumberRange range) {
  auto* keys = static_cast<Key*>(block);
  const auto is_inside = [lowest = static_cast<Key>(range.lowest),
                          highest = static_cast<Key>(range.highest)](auto key) {
    return (key >= lowest) & (key <= highest);
  };
  int64_t kept = 0;
  int64_t i = 0;
  for (; i + kLanes<Key> <= count; i += kLanes<Key>) {
    for (uint32_t lanes = sign_bits(is_inside(load<Vector<Key>>(keys + i))); lanes != 0;
         lanes &= lanes - 1) {
      keys[kept++] = keys[i + __builtin_ctz(lanes)];
    }
  }
  for (; i < count; ++i) {
    keys[kept] = keys[i];
    kept += is_inside(keys[i]);
  }
  return kept;
}

// Distances wrap, so the keys up to the limit lie farthest.
template <class Key>
int64_t least_above(const void* keys, int64_t count, int64_t limit) {
  using Bits = std::make_unsigned_t<Key>;
  const Bits first = static_cast<Bits>(limit) + 1;
  Bits nearest = static_cast<Bits>(kHighest<Key>) - first;
  for (int64_t i = 0; i < count; ++i) {
    nearest = smaller<Bits>(nearest, static_cast<const Bits*>(keys)[i] - first);
  }
  return static_cast<Key>(first + nearest);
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
template <class Key, class Absorb>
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

template <class Key>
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
template <class Key>
void cut_digits(
    int16_t* __restrict digits, const Key* keys, Extent extent, Across<Key> lows, int shift) {
  using Bits = std::make_unsigned_t<Key>;
  for (int64_t row = 0; row < extent.rows; ++row, keys += extent.columns) {
#pragma GCC unroll 1
    for (int64_t line = 0; line < kBracketedLines; ++line) {
      const Bits above =
          static_cast<Bits>(larger(keys[line], lows[line])) - static_cast<Bits>(lows[line]);
      digits[row * kBracketedLines + line] =
          static_cast<int16_t>(smaller<Bits>(above >> shift, UINT16_MAX) ^ 0x8000U);
    }
  }
}

// Narrow digits fill more lanes than keys do.
template <class T>
void bracket_columns(
    Bracket* brackets, const void* tile, Extent extent, Quantile quantile, int16_t* digits) {
  using Key = Signed<T>;
  const auto* keys = static_cast<const Key*>(tile);
  const Across<Key> counts = count_below(keys, extent, Across<Key>::all(kHighest<Key>));
  Across<int16_t> places{};
  for (int64_t line = 0; line < kBracketedLines; ++line) {
    places[line] = static_cast<int16_t>(quantile.place(counts[line]).lower);
  }
  for (int64_t i = 0; i < kDigitRows * kBracketedLines; ++i) {
    digits[extent.rows * kBracketedLines + i] = kHighest<int16_t>;
  }
  auto lows = Across<Key>::all(kLowest<Key>);
  for (int shift = 8 * sizeof(Key) - 16; shift >= 0; shift -= 16) {
    cut_digits(digits, keys, extent, lows, shift);
    const Across<int16_t> found = select_digits(digits, extent.rows, places);
    for (int64_t line = 0; line < kBracketedLines; ++line) {
      lows[line] ^= static_cast<Key>(static_cast<Unsigned<T>>(found[line] + 0x8000) << shift);
    }
  }
  const Across<Key> nexts =
      fold_rows(keys, extent, kHighest<Key>, [&](auto least, auto key, int64_t line) {
        return key > load<decltype(key)>(&lows[line]) ? smaller(least, key) : least;
      });
  const Across<Key> below_nexts = count_below(keys, extent, nexts);
  for (int64_t line = 0; line < extent.columns; ++line) {
    const Key high = below_nexts[line] > places[line] + 1 ? lows[line] : nexts[line];
    brackets[line] = {counts[line], number_of_key<T>(lows[line]), number_of_key<T>(high)};
  }
}

}  // namespace

template <Isa>
QuantileLoops quantile_loops(DType dtype) {
  const auto loops_of = []<class T>(T /*zero*/) {
    return QuantileLoops{make_keys<T>, sift<Signed<T>>, least_above<Signed<T>>, bracket_columns<T>};
  };
  return dtype == DType::kFloat32 ? loops_of(0.0F) : loops_of(0.0);
}

template QuantileLoops quantile_loops<kIsa>(DType);

}  // namespace evox_ops::cpu
