// Loops that move and convert elements.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "cpu/base/isa.h"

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

// Null for AVX-512.
template <Isa = Isa::kAvx2>
CopyLoop copy_loop(int64_t element_size);

// For dtypes that need it, but not from floats to integers. Wide unsigned integers convert only to
// and from signed ones that hold them.
template <Isa = Isa::kAvx512>
ConvertLoop convert_loop(DType to, DType from);

}  // namespace evox_ops::cpu
