// The inner loops of reduce_window, over states of the accumulator's dtype. Steps count states.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "cpu/base/block.h"
#include "cpu/base/isa.h"
#include "cpu/base/states.h"

namespace evox_ops {
struct WindowLine;
}

namespace evox_ops::cpu {

// Rows of dense states, `pitch` apart.
template <class Byte>
struct StateRows {
  BasicStates<Byte> first;
  int64_t pitch;
};

using TargetRows = StateRows<std::byte>;
using SourceRows = StateRows<const std::byte>;

struct Taps {
  int64_t count;
  int64_t step;
  // The last tap stands this much closer to the one before.
  int64_t overlap = 0;
  // As much memory as the target's, for `fold` to bring into the cache meanwhile, if not null.
  const std::byte* upcoming = nullptr;
  // One more element for each window, if not null. Only for states that are one float.
  const std::byte* init = nullptr;
};

// A chain of up to this many additions is right to a few units of rounding.
inline constexpr int64_t kLongestChain = 64;

// Every window of the line, whose elements and outputs are rows of `width` states, in three
// combinations per output however wide the window is.
using Sweep = void (*)(TargetRows target, SourceRows source, int64_t width, const WindowLine& line);

struct PassLoops {
  int64_t vector_bytes;
  // Each target state combines the source state in its place and the next taps. None give the
  // identity.
  void (*fold)(TargetRows target, SourceRows source, Extent extent, Taps taps);
  Sweep sweep;  // for rows of at least a vector
  // Combines `count` source states into the target's.
  void (*merge)(States target, ConstStates source, int64_t count);
};

struct WindowLoops {
  PassLoops passes;
  Sweep scalar_sweep{};  // for rows of any width
  // For max and min of floats, which are much cheaper if no element is NaN. Else `has_nan` is null.
  bool (*has_nan)(const void* elements, int64_t count){};
  PassLoops passes_without_nan{};
  // The states of elements whose indices rise from `first`. The elements may be the states' values.
  void (*lift)(States states, const void* elements, int64_t first, int64_t count){};
  // Leaves the results in the states.
  void (*finish)(States states, const void* init, int64_t count){};
  // The two ends of a fold with weights. The first finds elements and weights in fields 0 and 1.
  void (*lift_weighted)(States states, int64_t count){};
  void (*finish_shifted)(States states, const void* shifts, int64_t count){};
  // Only for a reducer whose states are their elements and their results. `lift` is then null.
  bool (*is_identity)(const void* value){};
  int fields;  // in a state
};

// The loops go by reducer and not by Computation. They are slow to compile, and so share no header
// of this family with the operators.
template <class R>
struct LoopsOf {
  template <Isa = Isa::kAvx512>
  static WindowLoops on(bool has_picks, DType accumulator);
  // It uses no vectors, so one copy serves every instruction set.
  static Sweep scalar_sweep(bool has_picks, DType accumulator);
};

#define EVOX_FOR_EACH_WINDOW_REDUCER(X) \
  X(Sum)                                \
  X(Product)                            \
  X(Max) X(Min) X(NanMax) X(NanMin) X(LogSumExp) X(BitAnd) X(BitOr) X(BitXor) X(Distances)

}  // namespace evox_ops::cpu
