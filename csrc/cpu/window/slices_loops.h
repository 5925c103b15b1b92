// The inner loops of slices.h.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "cpu/base/block.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Writes -1 for each NaN, and 0 for each number.
using MarkLoop = void (*)(int64_t* marks, const void* elements, int64_t count);

template <Isa = Isa::kAvx2>
MarkLoop mark_loop(DType dtype);

// Adds (first + r) * stride to row r of dense indices, except where they are negative.
using OffsetLoop = void (*)(int64_t* indices, Extent extent, int64_t first, int64_t stride);

template <Isa = Isa::kAvx2>
OffsetLoop offset_loop();

}  // namespace evox_ops::cpu
