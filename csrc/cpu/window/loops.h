// The inner loops of reduce_window, over states of the accumulator's dtype. Steps count states.
#pragma once

#include <cstdint>

#include "core/window/fold.h"
#include "core/window/geometry.h"
#include "cpu/base/block.h"
#include "cpu/base/isa.h"
#include "cpu/base/states.h"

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
  // A row's worth of memory for `fold` to bring into the cache meanwhile, if not null.
  const std::byte* upcoming = nullptr;
};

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
  // For max and min of floats, which are much cheaper if no element is NaN. Else `has_nan` is null.
  bool (*has_nan)(const void* elements, int64_t count){};
  PassLoops passes_without_nan{};
  // The states of elements whose indices rise from `first`. The elements may be the states' values.
  void (*lift)(States states, const void* elements, int64_t first, int64_t count){};
  // Leaves the results in the states. `argument` is the init value, or for kExpSums the shifts.
  void (*finish)(States states, const void* argument, int64_t count);
  // Only for a reducer whose states are their elements and their results. `lift` is then null.
  bool (*is_identity)(const void* value){};
  int fields;  // in a state
};

// For rows of any width. It uses no vectors, so one copy serves every instruction set.
Sweep scalar_sweep(Computation computation, WindowResult result, DType accumulator);

template <Isa>
WindowLoops window_loops(Computation computation, WindowResult result, DType accumulator);

}  // namespace evox_ops::cpu
