// A window over several dims is folded one dim after another.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/base/small_vector.h"
#include "core/window/axis.h"

namespace evox_ops {

// Windows along one dim, from dense states [outer, axis.size, inner] to [outer, axis.out_size,
// inner].
struct WindowPass {
  int64_t outer;
  WindowAxis axis;
  int64_t inner;

  int64_t output_count() const {
    return outer * axis.out_size * inner;
  }
};

using WindowAxes = SmallVector<WindowAxis, 4>;
using WindowPasses = SmallVector<WindowPass, 2>;

// The passes of `items` dense operands, at least one. The dims that shrink most go first, so no
// intermediate exceeds both the input and the output. Among equals, the innermost, which is the
// dearest, gets the least data.
inline WindowPasses plan_passes(int64_t items, WindowAxes axes) {
  int64_t inputs = items;
  int64_t outputs = items;
  for (const WindowAxis& axis : axes) {
    inputs *= axis.size;
    outputs *= axis.out_size;
  }
  const auto shrinks_more = [](const WindowAxis& a, const WindowAxis& b) {
    const __int128_t lead = __int128_t{a.size} * b.out_size - __int128_t{b.size} * a.out_size;
    return !a.is_identity() &&
           (b.is_identity() || lead > 0 || (lead == 0 && &a > &b && a.out_size > a.size));
  };
  WindowPasses passes;
  while (inputs > 0) {
    auto* const next = std::min_element(axes.begin(), axes.end(), shrinks_more);
    if (next == axes.end() || next->is_identity()) {
      break;
    }
    WindowPass pass{items, *next, 1};
    for (const auto* other = axes.begin(); other != axes.end(); ++other) {
      (other < next ? pass.outer : pass.inner) *= other == next ? 1 : other->size;
    }
    passes.push_back(pass);
    *next = {next->out_size, next->out_size};
  }
  if (passes.empty()) {
    passes.push_back({1, {inputs, outputs}, 1});
  }
  return passes;
}

}  // namespace evox_ops
