// The inner loop of pooling.h. Offsets and steps count elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/dtype.h"
#include "core/window/computation.h"
#include "cpu/base/block.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Neighbouring windows of one size, over at least a vector of channels.
struct WindowRun {
  const std::byte* input;
  const std::byte* init;
  std::byte* values;  // null if they are not wanted
  int64_t* picks;
  int64_t count;
  int64_t channels;
  int64_t first;  // the offset of the first window's first element
  int64_t step;   // to the next window
  Extent taps;
  Steps tap_steps;
};

using PickLoop = void (*)(const WindowRun& run);

// For a selection of float32 or float64.
template <Isa = Isa::kAvx512>
PickLoop pick_loop(Computation computation, DType dtype);

}  // namespace evox_ops::cpu
