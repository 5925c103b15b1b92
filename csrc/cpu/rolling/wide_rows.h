// A statistic of short windows down wide rows, which folds each output row from the input's rows
// where they lie. A series would copy them, a tile at a time.
#pragma once

#include <optional>

#include "core/window/kernels.h"
#include "core/window/passes.h"
#include "cpu/rolling/loops.h"

namespace evox_ops::cpu {

struct WideRows {
  WindowPass pass;
  StatisticLoops loops;

  // Empty for any other call.
  static std::optional<WideRows> of(const WindowCall& call, DType accumulator);

  void fold(const WindowCall& call) const;
};

}  // namespace evox_ops::cpu
