// The inner loops of the elementwise operators, over dense rows.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/dtype.h"
#include "core/base/order.h"
#include "cpu/base/block.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Beyond this many values, fetching the chosen one beats reading them all.
inline constexpr int kMaxBlendedValues = 8;

inline constexpr size_t kMaxMapOperands = 4;

// Rows that are dense, or that each repeat one element: `steps.column` is 1 or 0.
struct Rows {
  const std::byte* data;
  Steps steps;
};

// Computes a dense block from the same places in each operand.
using MapLoop = void (*)(void* out, const Rows* operands, Extent extent);
using LabelLoop = void (*)(int32_t* choices, const void* labels, int32_t last, int64_t count);
using BlendLoop = void (*)(
    void* out, const int32_t* choices, const void* const* values, int value_count, int64_t count);

template <Isa = Isa::kAvx2>
MapLoop select_loop(Selection selection, DType dtype);

// These two are for floats, and take their operands as in core/elementwise/kernels.h.
template <Isa = Isa::kAvx2>
MapLoop pass_to_pick_loop(Selection selection, size_t pick, DType dtype);
template <Isa = Isa::kAvx2>
MapLoop pass_to_numbers_loop(DType dtype);

template <Isa = Isa::kAvx2>
LabelLoop label_loop(DType dtype);

// Null for elements too wide to be a lane.
template <Isa = Isa::kAvx2>
BlendLoop blend_loop(int64_t element_size);

}  // namespace evox_ops::cpu
