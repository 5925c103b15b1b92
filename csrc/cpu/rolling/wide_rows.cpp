#include "cpu/rolling/wide_rows.h"

#include <algorithm>

#include "cpu/base/runtime.h"

namespace evox_ops::cpu {
namespace {

constexpr int64_t kMinColumns = 128;
// More rows at once would not all stay in the L1 cache, or be prefetched.
constexpr int64_t kMaxWindow = 8;
// With more reads of each element than this, the scans of a series are faster.
constexpr int64_t kMaxReads = 5;
constexpr int64_t kStripColumns = 2048;

}  // namespace

std::optional<WideRows> WideRows::of(const WindowCall& call, DType accumulator) {
  if (call.out.data == nullptr || call.out.dtype != accumulator ||
      call.input.dtype != accumulator) {
    return std::nullopt;
  }
  const WindowPasses passes = plan_passes(1, call.axes);
  const WindowAxis& axis = passes[0].axis;
  const bool has_empty_window = axis.size == 0 || axis.low >= axis.window ||
                                (axis.out_size - 1) * axis.stride - axis.low >= axis.size;
  if (passes.size() > 1 || passes[0].inner < kMinColumns || axis.window > kMaxWindow ||
      ceil_div(axis.window, axis.stride) > kMaxReads || has_empty_window) {
    return std::nullopt;
  }
  return WideRows{passes[0], EVOX_LOOP(statistic_loops)(call.rolling.statistic, accumulator)};
}

void WideRows::fold(const WindowCall& call) const {
  const WindowAxis& axis = pass.axis;
  const int64_t bytes = size_of(call.input.dtype);
  const int64_t strips = ceil_div(pass.inner, kStripColumns);
  const int64_t width = ceil_div(ceil_div(pass.inner, strips), 16) * 16;
  // Strips are walked downwards, so that neighbouring windows find their shared rows in the cache.
  const auto fold_row = [&](int64_t number) {
    const int64_t output = number % axis.out_size;
    const int64_t column = number / axis.out_size % strips * width;
    const int64_t line = number / axis.out_size / strips;
    const int64_t first = axis.elements_before(output * axis.stride);
    const int64_t end = axis.elements_before(output * axis.stride + axis.window);
    loops.fold_directly(
        call.out.data + ((line * axis.out_size + output) * pass.inner + column) * bytes,
        call.input.data + ((line * axis.size + first) * pass.inner + column) * bytes, pass.inner,
        {end - first, std::min(width, pass.inner - column)}, call.rolling);
  };
  parallel_for(pass.outer * strips * axis.out_size, kGrainElements / width,
               [&](int64_t begin, int64_t end) {
                 for (int64_t number = begin; number < end; ++number) {
                   fold_row(number);
                 }
               });
}

}  // namespace evox_ops::cpu
