// Windows along one dim that are whole and share few elements. They are slices, for which the
// reduce kernel needs no partial results.
#pragma once

#include <optional>

#include "core/reducers/reducers.h"
#include "core/window/kernels.h"
#include "core/window/passes.h"

namespace evox_ops::cpu {

struct Slices {
  WindowPass pass;
  Reduction reduction;

  // Empty for a call that suits the other routes better.
  static std::optional<Slices> of(const WindowCall& call);

  void fold(const WindowCall& call) const;
};

}  // namespace evox_ops::cpu
