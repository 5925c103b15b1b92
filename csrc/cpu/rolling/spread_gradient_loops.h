// The inner loop of the gradient of a rolling var or std, and of rolling_pair.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/rolling/kernels.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Consecutive blocks, in dense rows of `width` floats: at least a vector, which may be a scalar.
struct SpreadBlocks {
  const std::byte* inputs[2];  // one chunk more than the others
  const std::byte* grad;
  std::byte* outs[2];
  int64_t width;
  int64_t window;
  int64_t count;
  // What the block before has passed to the first chunk: for each vector of columns, one
  // for each row and operand. It is left so for the next blocks.
  std::byte* carried;
  std::byte* saved;  // room for the Twins of such vectors for each row of a chunk
};

// Returns whether the results can be trusted.
using SpreadLoop = bool (*)(const SpreadBlocks& blocks, const SpreadGradientCall& call);

// Both are float32 or float64, and the accumulator is no narrower. Pairs and scalars take float64.
template <Isa = Isa::kAvx512>
SpreadLoop spread_gradient_loop(DType dtype, DType accumulator, int operands, bool is_scalar);

}  // namespace evox_ops::cpu
