// A line is monotone if each key only rises or only falls wherever the keys before it tie. Sorted,
// reversed and constant lines are, and reversing some of their runs sorts them.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/sort/line_key.h"

namespace evox_ops::cpu {

// Writes `order` only if it returns true. The first key is the primary one. `spare` has room for a
// byte per element.
bool sort_if_monotone(std::span<const LineKey> keys, std::span<int64_t> order, uint8_t* spare);

}  // namespace evox_ops::cpu
