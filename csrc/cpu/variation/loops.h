// The inner loops of the variation operators.
#pragma once

#include <cstdint>

#include "core/variation/formulas.h"
#include "core/variation/streams.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// A tile's operands fit the first cache together.
inline constexpr int64_t kTileGenes = 1024;

// Consecutive genes of one set. Each pointer leads to `count` dense elements.
struct GeneTile {
  int64_t count;
  int64_t first;  // its number in the set
  int64_t row_length;
  SetStream stream;
  const std::byte* operands[kMaxGeneOperands];
  const uint32_t* words;
  const uint32_t* marks;
  const std::byte* const* donors;
  int64_t donor_count;
  std::byte* results[2];
};

struct GeneLoops {
  bool (*accepts)(const GeneTile& tile);
  void (*apply)(const GeneTile& tile);
};

template <Isa = Isa::kAvx512>
GeneLoops gene_loops(Variation variation, DType dtype);

}  // namespace evox_ops::cpu
