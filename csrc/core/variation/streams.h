// Which random bits each gene and each entrant gets, so that every back end and thread agrees.
//
// A set takes a run of Philox's blocks in each stream, and so no block serves two sets. Gene i of
// the set has word i % 4 of block i / 4 of that run. Making them is most of an operator's
// time, so they take the quick number of rounds.
#pragma once

#include <cstdint>

#include "core/random/philox.h"

namespace evox_ops {

inline constexpr int kWordsPerBlock = 4;

inline constexpr uint32_t kGeneStream = 0;
inline constexpr uint32_t kRareStream = 1;

struct SetStream {
  uint64_t seed;
  int64_t first_block;

  EVOX_INLINE PhiloxBlock<uint64_t> bits(int64_t block, uint32_t stream) const {
    return philox<uint64_t, kQuickPhiloxRounds>(seed, first_block + block, stream);
  }

  // 64 bits for a gene or a row, by its number in the set.
  EVOX_INLINE uint64_t rare_bits(int64_t number) const {
    return SetStream{seed, first_block * kWordsPerBlock}.bits(number, kRareStream).first;
  }

  EVOX_INLINE int64_t marked_column(int64_t row, int64_t columns) const {
    return static_cast<int64_t>(scale_to_wide_range(rare_bits(row), 0, columns));
  }
};

// Entrant j of a round takes element `round` of stream j, as randint numbers them.
EVOX_INLINE int64_t entrant_of(uint64_t bits, int64_t rows) {
  return static_cast<int64_t>(scale_to_wide_range(bits, 0, rows));
}

}  // namespace evox_ops
