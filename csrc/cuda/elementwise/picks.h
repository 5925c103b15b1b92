// What clamp, maximum and minimum pick, for their values and their gradients.
#pragma once

#include <cstdint>

#include "core/base/order.h"
#include "cuda/base/words.h"

namespace evox_ops::cuda {

template <class T>
using LaneOf = typename Order<T>::Lane;

template <class Register, int kLanes>
struct Picks {
  Pack<Register, kLanes> values;
  Pack<int, kLanes> operands;
};

// A GPU has few instructions for integers of less than 32 bits.
template <class T, class Packed>
EVOX_INLINE auto in_registers(const Packed& words) {
  const auto lanes = unpack<LaneOf<T>>(words);
  return make_pack<decltype(lanes)::kSize>([&](int lane) { return +lanes[lane]; });
}

// It widens a 16-bit float in one instruction, and takes many to compare its bits.
template <class T, class Register>
EVOX_INLINE auto as_compared(Register value) {
  if constexpr (kIs16BitFloat<T>) {
    return convert_natively<float>(T{static_cast<uint16_t>(value)});
  } else {
    return value;
  }
}

template <Selection kStep, class T, class Register, int kLanes>
EVOX_INLINE void take_in(Picks<Register, kLanes>& picks,
                         const Pack<Register, kLanes>& other,
                         int operand) {
  EVOX_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) {
    auto a = as_compared<T>(picks.values[lane]);
    auto b = as_compared<T>(other[lane]);
    const bool holds = kStep == Selection::kMaximum ? holds_as_maximum<decltype(a)>(a, b)
                                                    : holds_as_minimum<decltype(a)>(a, b);
    picks.values[lane] = holds ? picks.values[lane] : other[lane];
    picks.operands[lane] = holds ? picks.operands[lane] : operand;
  }
}

EVOX_INLINE int operand_count(Selection selection) {
  return selection == Selection::kClamp ? 3 : 2;
}

// `read(k)` gives the Words of operand k. All loads start before the first is used.
template <class T, class Read>
EVOX_INLINE auto pick_lanes(Selection selection, const Read& read) {
  const auto firsts = read(0);
  const auto bounds = read(1);
  const auto highs = selection == Selection::kClamp ? read(2) : bounds;
  Picks<decltype(+LaneOf<T>{}), sizeof(firsts) / sizeof(T)> picks{in_registers<T>(firsts), {}};
  if (selection != Selection::kMinimum) {
    take_in<Selection::kMaximum, T>(picks, in_registers<T>(bounds), 1);
  }
  if (selection != Selection::kMaximum) {
    take_in<Selection::kMinimum, T>(picks, in_registers<T>(highs), operand_count(selection) - 1);
  }
  return picks;
}

}  // namespace evox_ops::cuda
