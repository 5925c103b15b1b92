// The quantiles of short lines, one to a lane.
#pragma once

#include <cstdint>

#include "core/sort/quantile.h"
#include "cpu/base/block.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

inline constexpr int64_t kBracketedLines = 16;
// Digits are counted this many rows at a time.
inline constexpr int64_t kDigitRows = 4;

// Each column of the float32 `tile` is a line, and is overwritten. A row of kBracketedLines
// elements is read where each row starts. `digits` has room for such rows, and kDigitRows more.
// Their count fits an int16.
using BracketLoop =
    void (*)(Bracket* brackets, void* tile, Extent extent, Quantile quantile, int16_t* digits);

template <Isa = Isa::kAvx2>
BracketLoop bracket_loop();

}  // namespace evox_ops::cpu
