// Loops that move and convert elements.
#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "cpu/simd/isa.h"

namespace evox_ops::cpu {

struct Extent {
  int64_t rows;
  int64_t columns;
};

// Steps, in elements, to the next row and to the next column.
struct Steps {
  int64_t row;
  int64_t column;
};

using CopyLoop = void (*)(void* target, Steps to, const void* source, Steps from, Extent extent);
using ConvertLoop = void (*)(void* target, const void* source, int64_t count);

template <Isa>
CopyLoop copy_loop(int64_t element_size);

// Not from floats to integers, and to bool only from 0 and 1.
template <Isa>
ConvertLoop convert_loop(DType to, DType from);

}  // namespace evox_ops::cpu
