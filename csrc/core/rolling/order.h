// What the kernels of median, quantile, rank and last share. No reducer folds these.
#pragma once

#include <cstdint>

#include "core/rolling/kernels.h"
#include "core/sort/quantile.h"

namespace evox_ops {

// An axis with no dilation, and how far apart its elements and its outputs lie.
struct SteppedAxis : WindowAxis {
  int64_t step;
  int64_t out_step;

  // Output j holds the elements [begin(j), end(j)).
  EVOX_INLINE int64_t begin(int64_t output) const {
    return smaller(larger<int64_t>(output * stride - low, 0), size);
  }
  EVOX_INLINE int64_t end(int64_t output) const {
    return smaller(larger<int64_t>(output * stride - low + window, 0), size);
  }
  // It may be padding.
  EVOX_INLINE int64_t last_position(int64_t output) const {
    return output * stride - low + window - 1;
  }
};

using SteppedAxes = SmallVector<SteppedAxis, 5>;

// With `outer` as the first axis, and `inner` as the last.
inline SteppedAxes stepped_axes(const WindowForm& form) {
  SteppedAxes axes;
  axes.push_back({{form.outer, form.outer}, 1, 1});
  for (const WindowAxis& axis : form.axes) {
    axes.push_back({axis, 1, 1});
  }
  axes.push_back({{form.inner, form.inner}, 1, 1});
  for (size_t i = axes.size() - 1; i > 0; --i) {
    axes[i - 1].step = axes[i].step * axes[i].size;
    axes[i - 1].out_step = axes[i].out_step * axes[i].out_size;
  }
  return axes;
}

// Stores one window's result at a time, or its picks. Elements are given by their offsets.
class OrderResults {
 public:
  explicit OrderResults(const RollingCall& call)
      : input_(call.input.data),
        out_(call.out.data),
        picks_(call.order_picks),
        input_dtype_(call.input.dtype),
        out_dtype_(call.out.dtype) {}

  EVOX_INLINE double element(int64_t offset) const {
    return visit_stored(input_dtype_, [&]<class T>() {
      return convert<double>(reinterpret_cast<const T*>(input_)[offset]);
    });
  }

  EVOX_INLINE void put(int64_t output, double value) const {
    visit_dtype(out_dtype_, [&]<class T>() {
      if constexpr (kIsFloat<T>) {
        reinterpret_cast<T*>(out_)[output] = convert<T>(value);
      }
    });
  }

  EVOX_INLINE void put_none(int64_t output) const {
    picks_.are_wanted() ? put_picks(output, -1, -1, 0) : put(output, kNan<double>);
  }

  EVOX_INLINE void put_element(int64_t output, int64_t offset) const {
    picks_.are_wanted() ? put_picks(output, offset, -1, 0) : put(output, element(offset));
  }

  EVOX_INLINE void put_between(int64_t output, int64_t low, int64_t high, double fraction) const {
    picks_.are_wanted() ? put_picks(output, low, high, fraction)
                        : put(output, quantile_between(element(low), element(high), fraction));
  }

 private:
  EVOX_INLINE void put_picks(int64_t output, int64_t low, int64_t high, double fraction) const {
    picks_.put(output, low, high, fraction);
    put(output, fraction);
  }

  const std::byte* input_;
  std::byte* out_;
  Picks picks_;
  DType input_dtype_;
  DType out_dtype_;
};

}  // namespace evox_ops
