#include "cpu/window/pooling/pooling.h"

#include <algorithm>
#include <utility>

#include "cpu/base/runtime.h"
#include "cpu/window/pooling/loops.h"

namespace evox_ops::cpu {
namespace {

// With more reads of each element than this, the general passes are faster.
constexpr int64_t kMaxReads = 16;

// The elements that an output's window holds.
struct Held {
  int64_t first;
  int64_t count;

  Held(const WindowAxis& axis, int64_t output)
      : first(axis.elements_before(output * axis.stride)),
        count(axis.elements_before(output * axis.stride + axis.window) - first) {}
};

}  // namespace

std::optional<Pooling> Pooling::of(const WindowCall& call) {
  if (call.result != WindowResult::kPicks || call.input.dtype != call.accumulator() ||
      call.init_count != 1 || call.input_count() == 0) {
    return std::nullopt;
  }
  Pooling pooling{1, {1, 1}, {1, 1}, 1};
  auto axis = call.axes.begin();
  const auto take_identities = [&](int64_t& product) {
    for (; axis != call.axes.end() && axis->is_identity(); ++axis) {
      product *= axis->size;
    }
  };
  take_identities(pooling.outer);
  for (int taken = 0; taken < 2 && axis != call.axes.end() && !axis->is_identity();
       ++taken, ++axis) {
    pooling.rows = std::exchange(pooling.columns, *axis);
    const bool is_plain = axis->base_dilation == 1 && axis->window_dilation == 1;
    pooling.reads *=
        is_plain ? std::min(ceil_div(axis->window, axis->stride), kMaxReads + 1) : kMaxReads + 1;
  }
  take_identities(pooling.channels);
  const bool fills_vectors = pooling.channels * size_of(call.input.dtype) >= 64;
  return axis == call.axes.end() && pooling.reads <= kMaxReads && fills_vectors
             ? std::optional(pooling)
             : std::nullopt;
}

void Pooling::pick(const WindowCall& call) const {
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
  parallel_for(outer * rows.out_size, kGrainElements / input_row, [&](int64_t begin, int64_t end) {
    for (int64_t number = begin; number < end; ++number) {
      pick_row(number);
    }
  });
}

}  // namespace evox_ops::cpu
