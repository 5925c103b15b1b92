// What a device implements for randint.
#pragma once

#include <cstdint>
#include <optional>

#include "core/base/operands.h"
#include "core/random/philox.h"

namespace evox_ops {

struct RandomCall {
  Dims sizes;
  const uint64_t* seeds{};  // one for each run of `draw_size` output elements
  int64_t draw_size{};
  Input low;
  Input high;
  Bounds limits{};  // the lowest and highest values of the output's dtype
  Output out;       // contiguous
};

struct RandomKernels {
  // Returns a pair of bounds that is not valid, if there is one and the host can know.
  std::optional<Bounds> (*randint)(const RandomCall& call);

  static const RandomKernels kCpu;
  static const RandomKernels kCuda;
};

}  // namespace evox_ops
