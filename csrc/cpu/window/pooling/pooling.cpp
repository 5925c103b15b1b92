#include "cpu/window/pooling/pooling.h"

#include <algorithm>

#include "core/window/geometry.h"
#include "cpu/base/runtime.h"
#include "cpu/window/pooling/loops.h"

namespace evox_ops::cpu {

void pick_across_channels(const WindowCall& call) {
  const WindowAxis rows = call.form.has_one_axis() ? WindowAxis{1, 1} : call.form.axes[0];
  const WindowAxis& columns = call.form.axes.back();
  const WindowLine down = rows.line(0);
  const WindowLine across = columns.line(0);
  const int64_t channels = call.form.inner;
  const PickLoop loop = EVOX_LOOP(pick_loop)(call.computation, call.input.dtype);
  const int64_t input_row = columns.size * channels;
  const auto pick_row = [&](int64_t number) {
    const int64_t first_row = down.begin(number % rows.out_size);
    const int64_t height = down.end(number % rows.out_size) - first_row;
    const int64_t top = (number / rows.out_size * rows.size + first_row) * input_row;
    for (int64_t column = 0, count = 0; column < columns.out_size; column += count) {
      const int64_t first = across.begin(column);
      const int64_t width = across.end(column) - first;
      // Whole windows follow one another evenly, until the elements run out.
      const int64_t room = columns.size - first - columns.window;
      count = width < columns.window
                  ? 1
                  : std::min(room / columns.stride + 1, columns.out_size - column);
      const int64_t output = (number * columns.out_size + column) * channels;
      loop({call.input.data,
            call.init.address(),
            call.out.data != nullptr ? call.out.data + output * size_of(call.out.dtype) : nullptr,
            reinterpret_cast<int64_t*>(call.picks.data) + output,
            count,
            channels,
            top + first * channels,
            count > 1 ? columns.stride * channels : 0,
            {height, width},
            {input_row, channels}});
    }
  };
  parallel_for(call.form.outer * rows.out_size, kGrainElements / input_row,
               [&](int64_t begin, int64_t end) {
                 for (int64_t number = begin; number < end; ++number) {
                   pick_row(number);
                 }
               });
}

}  // namespace evox_ops::cpu
