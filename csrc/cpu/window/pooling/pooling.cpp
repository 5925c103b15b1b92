#include "cpu/window/pooling/pooling.h"

#include <algorithm>

#include "cpu/base/runtime.h"
#include "cpu/window/pooling/loops.h"

namespace evox_ops::cpu {
namespace {

// The elements that an output's window holds.
struct Held {
  int64_t first;
  int64_t count;

  Held(const WindowAxis& axis, int64_t output)
      : first(axis.elements_before(output * axis.stride)),
        count(axis.elements_before(output * axis.stride + axis.window) - first) {}
};

}  // namespace

void pick_across_channels(const WindowCall& call) {
  const WindowAxis rows = call.form.has_one_axis() ? WindowAxis{1, 1} : call.form.axes[0];
  const WindowAxis& columns = call.form.axes.back();
  const int64_t channels = call.form.inner;
  const PickLoop loop = EVOX_LOOP(pick_loop)(call.computation, call.input.dtype);
  const int64_t input_row = columns.size * channels;
  const auto pick_row = [&](int64_t number) {
    const Held down(rows, number % rows.out_size);
    const int64_t top = (number / rows.out_size * rows.size + down.first) * input_row;
    for (int64_t column = 0, count = 0; column < columns.out_size; column += count) {
      const Held across(columns, column);
      // Whole windows follow one another evenly, until the elements run out.
      const int64_t room = columns.size - across.first - columns.window;
      count = across.count < columns.window
                  ? 1
                  : std::min(room / columns.stride + 1, columns.out_size - column);
      const int64_t output = (number * columns.out_size + column) * channels;
      loop({call.input.data,
            call.init.address(),
            call.out.data != nullptr ? call.out.data + output * size_of(call.out.dtype) : nullptr,
            reinterpret_cast<int64_t*>(call.picks.data) + output,
            count,
            channels,
            top + across.first * channels,
            count > 1 ? columns.stride * channels : 0,
            {down.count, across.count},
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
