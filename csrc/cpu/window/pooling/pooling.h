// The picks of small windows over one or two dims of [outer, rows, columns, channels], as in max
// pooling of channels-last images. Each window is read where it lies, so no index is stored twice.
#pragma once

#include <cstdint>
#include <optional>

#include "core/window/kernels.h"

namespace evox_ops::cpu {

struct Pooling {
  int64_t outer;
  WindowAxis rows;
  WindowAxis columns;
  int64_t channels;
  int64_t reads = 1;  // the most of one element

  // Empty for a call that suits the general passes better.
  static std::optional<Pooling> of(const WindowCall& call);

  void pick(const WindowCall& call) const;
};

}  // namespace evox_ops::cpu
