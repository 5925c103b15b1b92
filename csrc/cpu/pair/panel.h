// Lines with the same windows, side by side, so that a vector can take several at once.
#pragma once

#include <array>
#include <cstdint>

#include "core/pair/kernels.h"
#include "cpu/pair/loops.h"

namespace evox_ops::cpu {

// Offsets or steps, in elements.
struct PairOffsets {
  int64_t x = 0;
  int64_t y = 0;
  int64_t out = 0;

  PairOffsets plus(PairOffsets steps, int64_t inputs, int64_t outputs) const {
    return {x + inputs * steps.x, y + inputs * steps.y, out + outputs * steps.out};
  }
};

struct PanelDim {
  int64_t count = 1;
  PairOffsets steps;
};

struct Panel {
  WindowAxis axis;
  PairOffsets start;
  PairOffsets along;
  PanelDim columns;
  std::array<PanelDim, 2> sheets;

  // The same lines, with only the outputs [first, first + count).
  Panel slice(int64_t first, int64_t count) const {
    return {axis.slice(first, count),
            start.plus(along, axis.elements_before(first * axis.stride), first), along, columns,
            sheets};
  }
};

// Where the work is cut depends on the panel alone, so the thread count cannot change a result.
void fold_panel(const PairCall& call, const PairLoops& loops, const Panel& panel);

}  // namespace evox_ops::cpu
