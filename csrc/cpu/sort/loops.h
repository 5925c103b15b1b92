// The inner loops of lexsort and rank, over dense keys.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "cpu/base/block.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// A summary of some sort keys.
struct KeyRange {
  uint64_t lowest;
  uint64_t highest;
  uint64_t bits_in_any;
  uint64_t bits_in_all;
};

// A key's share of a packed word: (sort_key - lowest) >> dropped_bits << position.
struct Field {
  uint64_t lowest;
  int dropped_bits;
  int position;
};

// Whether any of some pairs of neighbouring keys does so.
struct Trends {
  bool rises;
  bool falls;
  bool ties;
};

// Lines of at most this length are ranked side by side, one line to a lane.
inline constexpr int64_t kMaxRankedLength = 32;
// `place_columns` takes at most this many lines at a time.
inline constexpr int64_t kPlacedLines = 32;
// Neighbours are compared up to this many pairs at a time.
inline constexpr int64_t kMaxComparedPairs = 1024;
// Words are sorted by counting up to this many.
inline constexpr int64_t kMaxCountedWords = 48;

struct KeyLoops {
  uint64_t (*key_of)(const void* element);
  KeyRange (*summarise)(const void* keys, int64_t count);
  // Compares keys i and i + 1 where depths[i] is `depth`, and adds one to that if they tie.
  // Without depths it compares every pair.
  Trends (*compare_neighbours)(uint8_t* depths, const void* keys, uint8_t depth, int64_t pairs);
  // ORs the field into each word.
  void (*pack)(uint64_t* words, const void* keys, Field field, int64_t count);
  // Each column of `keys` is a line. Ranks its elements, with `old_ranks` to break ties.
  // `spare` has room for a uint64_t per element.
  void (*rank_columns)(
      int32_t* ranks, const int32_t* old_ranks, const void* keys, Extent extent, void* spare);
  // The same with ties averaged, from 1, and NaN for a NaN. `spare` has room for kPlacedLines
  // more, which are read and not used.
  void (*place_columns)(float* places, const void* keys, Extent extent, void* spare);
};

// Sorts distinct words.
using CountingSortLoop = void (*)(uint64_t* words, int64_t count);

template <Isa = Isa::kAvx2>
KeyLoops key_loops(DType dtype);

template <Isa = Isa::kAvx2>
CountingSortLoop counting_sort_loop();

}  // namespace evox_ops::cpu
