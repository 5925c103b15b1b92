// The inner loops of the elementwise operators, over dense elements.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "core/base/order.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Beyond this many values, fetching the chosen one beats reading them all.
inline constexpr int kMaxBlendedValues = 8;

using SelectLoop = void (*)(void* out, const void* a, const void* b, const void* c, int64_t count);
using LabelLoop = void (*)(int32_t* choices, const void* labels, int32_t last, int64_t count);
using BlendLoop = void (*)(
    void* out, const int32_t* choices, const void* const* values, int value_count, int64_t count);

template <Isa>
SelectLoop select_loop(Selection selection, DType dtype);

template <Isa>
LabelLoop label_loop(DType dtype);

// Null for elements too wide to be a lane.
template <Isa>
BlendLoop blend_loop(int64_t element_size);

}  // namespace evox_ops::cpu
