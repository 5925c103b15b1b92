// The inner loops of randint. The variation operators use its bits too.
#pragma once

#include <cstdint>

#include "core/random/philox.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

enum class Ranges : uint8_t { kNarrow, kSomeWide, kSomeInvalid };

struct RandomLoops {
  // `generate` is fastest for a multiple of this many elements, from an even one on.
  int64_t step;
  // Writes the 64 bits that elements [first, first + count) of a draw take from `stream`.
  void (*generate)(uint64_t* bits, uint64_t seed, uint32_t stream, int64_t first, int64_t count);
  // The same with kQuickPhiloxRounds.
  decltype(generate) generate_quickly;
  Ranges (*classify)(const int64_t* low, const int64_t* high, Bounds limits, int64_t count);
  // Turns bits into draws. `out` may be `bits`.
  void (*scale_narrow)(
      uint64_t* out, const uint64_t* bits, const int64_t* low, const int64_t* high, int64_t count);
};

template <Isa = Isa::kAvx512>
RandomLoops random_loops();

}  // namespace evox_ops::cpu
