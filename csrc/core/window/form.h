// The one form of a call of reduce_window or rolling, from which its route and its passes follow.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/operands.h"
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

using WindowAxes = SmallVector<WindowAxis, 3>;
using WindowPasses = SmallVector<WindowPass, 2>;

// The dims as [outer, axes..., inner]. The first axis and the last have a window, if any dim has.
struct WindowForm {
  int64_t outer = 1;
  WindowAxes axes;  // never none
  int64_t inner = 1;

  static WindowForm of(const WindowAxes& dims) {
    WindowForm form;
    for (const WindowAxis& dim : dims) {
      if (dim.is_identity()) {
        (form.axes.empty() ? form.outer : form.inner) *= dim.size;
        continue;
      }
      if (form.inner != 1) {
        form.axes.push_back({form.inner, form.inner});
      }
      form.axes.push_back(dim);
      form.inner = 1;
    }
    if (form.axes.empty()) {
      form.axes.push_back({form.outer, form.outer});
      form.outer = 1;
    }
    return form;
  }

  bool has_one_axis() const {
    return axes.size() == 1;
  }
  // Only for one axis.
  WindowPass pass() const {
    return {outer, axes[0], inner};
  }

  // The elements, or the outputs, for each step along the first axis.
  int64_t row(int64_t WindowAxis::* size) const {
    int64_t product = inner;
    std::for_each(axes.begin() + 1, axes.end(), [&](auto& axis) { product *= axis.*size; });
    return product;
  }
  int64_t input_count() const {
    return outer * axes[0].size * row(&WindowAxis::size);
  }
  int64_t output_count() const {
    return outer * axes[0].out_size * row(&WindowAxis::out_size);
  }

  // One for each dim with a window, and at least one. The dims that shrink most go first, so no
  // intermediate exceeds both the input and the output. Among equals, the innermost, which is the
  // dearest, gets the least data.
  WindowPasses passes() const {
    if (input_count() == 0) {
      return {{1, {0, output_count()}, 1}};
    }
    const auto shrinks_more = [](const WindowAxis& a, const WindowAxis& b) {
      const __int128_t lead = __int128_t{a.size} * b.out_size - __int128_t{b.size} * a.out_size;
      return !a.is_identity() &&
             (b.is_identity() || lead > 0 || (lead == 0 && &a > &b && a.out_size > a.size));
    };
    WindowPasses planned;
    for (WindowAxes left = axes;;) {
      WindowAxis* const next = std::min_element(left.begin(), left.end(), shrinks_more);
      if (next->is_identity() && !planned.empty()) {
        return planned;
      }
      WindowPass pass{outer, *next, inner};
      for (const WindowAxis& other : left) {
        (&other < next ? pass.outer : pass.inner) *= &other == next ? 1 : other.size;
      }
      planned.push_back(pass);
      *next = {next->out_size, next->out_size};
    }
  }
};

// What the calls of both operators have. All tensors are contiguous, and the input may be empty.
struct Windows {
  WindowForm form;
  Input input;
  Output out;    // it may be unwanted if there are picks
  Output picks;  // int64: indices, or counts
};

}  // namespace evox_ops
