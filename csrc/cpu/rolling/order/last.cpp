// The last number of any windows, and its pick. It needs no sort and no memory, only a count.

#include <algorithm>

#include "cpu/base/runtime.h"
#include "cpu/rolling/order/last_loops.h"
#include "cpu/rolling/order/order.h"

namespace evox_ops::cpu {

void find_lasts(const RollingCall& call) {
  const int64_t outer = call.form.outer;
  const int64_t inner = call.form.inner;
  const SteppedAxis axis = stepped_axes(call.form)[1];
  const Picks& picks = call.order_picks;
  const LastLoop loop = EVOX_LOOP(last_loop)(call.input.dtype, picks.are_wanted());
  std::byte* out = picks.are_wanted() ? reinterpret_cast<std::byte*>(picks.lower) : call.out.data;

  const int64_t columns = std::min(inner, kMaxLastColumns);
  const int64_t bands = ceil_div(inner, columns);
  // Each segment counts a window anew, so there are only as many as the threads need.
  const int64_t segments = ceil_div(thread_count(), outer * bands);
  const int64_t outputs =
      std::max(ceil_div(axis.out_size, segments), ceil_div(kGrainElements, columns));
  const int64_t per_band = ceil_div(axis.out_size, outputs);
  const int64_t work = std::max(axis.size, axis.out_size) / per_band * columns;
  parallel_for(outer * bands * per_band, kGrainElements / work, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t first = index % per_band * outputs;
      const int64_t column = index / per_band % bands * columns;
      const int64_t line = index / per_band / bands;
      loop({axis, call.rolling.least_count(), first, std::min(first + outputs, axis.out_size),
            std::min(columns, inner - column), line * axis.size * inner + column,
            line * axis.out_size * inner + column, call.input.data, out});
    }
  });
  if (picks.are_wanted()) {
    std::fill_n(picks.upper, call.form.output_count(), -1);
    std::fill_n(call.out.data, call.form.output_count() * size_of(call.out.dtype), std::byte{});
  }
}

}  // namespace evox_ops::cpu
