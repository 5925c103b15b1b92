// The inner loop of morphology.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/dtype.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// A row has at least this many bytes. The loop may write this far beyond either end of its target.
inline constexpr int64_t kSmearMargin = 256;
inline constexpr int kMaxSmearReach = 16;

// Rows to be combined column by column.
struct SmearRows {
  const std::byte* newest;
  const std::byte* older;
  int64_t older_count;
  int64_t older_pitch = 0;  // in bytes
};

// The part of the rows that makes a line, which has the identity on both sides.
struct SmearLine {
  int64_t first_column;
  int64_t columns;
  // How many places of the target are wanted before the line, and after it.
  int64_t before = 0;
  int64_t after = 0;
};

// Writes to each place the extreme of the `reach` places of the line that end there. Returns
// whether the newest row is free of NaN; the result is right only if every row is. Meanwhile it
// brings the same columns of `upcoming` into the cache, unless that is null.
using SmearLoop = bool (*)(std::byte* target,
                           const SmearRows& rows,
                           const SmearLine& line,
                           const std::byte* upcoming);

// `reach` is a power of 4. Null for an instruction set that is not tuned.
template <Isa = Isa::kAvx2>
SmearLoop smear_loop(bool is_max, DType accumulator, int64_t reach);

}  // namespace evox_ops::cpu
