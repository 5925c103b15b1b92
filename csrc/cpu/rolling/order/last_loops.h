// The inner loop of `last`.
#pragma once

#include <cstdint>

#include "core/rolling/order.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Their states stay in the first cache.
inline constexpr int64_t kMaxLastColumns = 1024;

// Some neighbouring outputs along the axis, in some neighbouring columns.
struct LastBlock {
  SteppedAxis axis;
  int64_t least_count;
  int64_t first_output;
  int64_t end_output;
  int64_t columns;
  // The first column's offsets, at element 0 and at output 0.
  int64_t origin;
  int64_t out_origin;
  const std::byte* input;
  std::byte* out;  // of the input's dtype, or int64 for picks
};

using LastLoop = void (*)(const LastBlock& block);

// For a floating-point dtype.
template <Isa = Isa::kAvx2>
LastLoop last_loop(DType dtype, bool has_picks);

}  // namespace evox_ops::cpu
