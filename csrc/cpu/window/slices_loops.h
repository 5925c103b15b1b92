// The inner loop of slices.h.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Writes -1 for each NaN, and 0 for each number.
using MarkLoop = void (*)(int64_t* marks, const void* elements, int64_t count);

template <Isa>
MarkLoop mark_loop(DType dtype);

}  // namespace evox_ops::cpu
