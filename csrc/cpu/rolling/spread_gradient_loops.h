// The inner loop of the gradient of a rolling var or std.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/rolling/statistic.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Consecutive blocks, in dense rows of `width` floats: at least a vector.
struct SpreadBlocks {
  const std::byte* input;  // one chunk more than the others
  const std::byte* grad;
  std::byte* out;
  int64_t width;
  int64_t window;
  int64_t count;
  // What the block before has passed to the first chunk: for each vector of columns, one
  // for each row. It is left so for the next blocks.
  std::byte* carried;
  std::byte* saved;  // room for two such vectors for each row of a chunk
};

// Returns whether the results can be trusted.
using SpreadLoop = bool (*)(const SpreadBlocks& blocks, const Rolling& rolling);

// Both are float32 or float64, and the accumulator is no narrower.
template <Isa = Isa::kAvx512>
SpreadLoop spread_gradient_loop(DType dtype, DType accumulator);

}  // namespace evox_ops::cpu
