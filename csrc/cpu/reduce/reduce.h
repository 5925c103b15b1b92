// The reduce kernel, for the other CPU kernels to call.
#pragma once

#include <cstdint>

#include "core/reduce/kernels.h"

namespace evox_ops::cpu {

// The index of a slice whose pick is a NaN: that NaN's, or -1.
enum class NanIndex : uint8_t { kOwn, kNone };

void reduce(const ReduceCall& call, NanIndex nan_index);

struct ReducePlan;

void reduce_in_tiles(const ReduceCall& call, const ReducePlan& plan, NanIndex nan_index);

}  // namespace evox_ops::cpu
