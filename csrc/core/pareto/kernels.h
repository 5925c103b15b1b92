// What a device implements for non_dominate_rank and crowding_distance.
#pragma once

#include <cstdint>
#include <optional>

#include "core/base/operands.h"

namespace evox_ops {

// Independent sets of points. `objectives` may be 0.
struct ParetoCall {
  int64_t sets{};
  int64_t points{};  // per set; fits int32
  int64_t objectives{};
  Input costs;  // [sets, points, objectives]
  Output out;   // [sets, points], contiguous
};

struct RankOptions {
  std::optional<Input> violations;  // [sets, points]
  bool nan_last{};
  // Without violations. Any rank but 0 may then come out as any other but 0.
  bool wants_first_front{};
};

struct ParetoKernels {
  void (*rank)(const ParetoCall& call, const RankOptions& options);
  // `mask` is bool, of the output's shape.
  void (*crowding)(const ParetoCall& call, const Input& mask);

  static const ParetoKernels kCpu;
  static const ParetoKernels kCuda;
};

}  // namespace evox_ops
