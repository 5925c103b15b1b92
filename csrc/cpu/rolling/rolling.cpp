// rolling: each route's call, and the two ends of a statistic in tiles.

#include <span>
#include <utility>

#include "cpu/base/range_watch.h"
#include "cpu/base/staging.h"
#include "cpu/rolling/order/order.h"
#include "cpu/rolling/series.h"
#include "cpu/rolling/spread_gradient.h"
#include "cpu/window/passes/tiles.h"
#include "cpu/window/route.h"
#include "cpu/window/slices.h"

namespace evox_ops::cpu {
namespace {

// The indices of `count` elements from an offset on.
template <class Index>
void number_elements(std::byte* target, int64_t offset, int64_t count, const Rolling& rolling) {
  int64_t index = offset / rolling.index_step % rolling.index_count;
  int64_t left = rolling.index_step - offset % rolling.index_step;
  for (Index& slot : std::span(reinterpret_cast<Index*>(target), count)) {
    slot = static_cast<Index>(index);
    if (--left == 0) {
      left = rolling.index_step;
      index = index + 1 < rolling.index_count ? index + 1 : 0;
    }
  }
}

class StatisticRunner {
 public:
  StatisticRunner(const RollingCall& call, const WindowPlan& plan, const StatisticLoops& loops)
      : call_(&call),
        loops_(&loops),
        is_wide_(plan.format.element_size == 8),
        out_(call.out.data != nullptr ? &call.out : &call.picks),
        is_stored_as_folded_(out_ == &call.out && call.out.dtype == plan.accumulator),
        folder_(call, plan, [this](auto... elements) { lift(elements...); }),
        reader_(call.input.dtype, plan.accumulator),
        writer_(out_ == &call.out ? plan.accumulator : (is_wide_ ? DType::kInt64 : DType::kInt32),
                out_->dtype) {}

  void run(const WindowTile& tile) {
    const States states = folder_.fold(tile).states;
    loops_->finish(is_stored_as_folded_ ? tile.in(*out_) : states.value, states, tile.count,
                   call_->rolling);
    if (!is_stored_as_folded_) {
      writer_.write(tile.in(*out_), 1, states.value, tile.count);
    }
  }

 private:
  void lift(States states, int64_t offset, int64_t count) {
    const std::byte* values = call_->input.data + offset * size_of(call_->input.dtype);
    if (reader_.converts()) {
      reader_.read_into(states.value, std::exchange(values, states.value), {0, 1}, {1, count});
    }
    if (traits_of(call_->rolling.statistic).is_indexed && count > 0) {
      const auto number = is_wide_ ? number_elements<int64_t> : number_elements<int32_t>;
      number(states.field(1), offset, count, call_->rolling);
    }
    loops_->lift(states, values, count, call_->rolling);
  }

  const RollingCall* call_;
  const StatisticLoops* loops_;
  bool is_wide_;
  const Output* out_;
  bool is_stored_as_folded_;
  TileFolder folder_;
  BlockReader reader_;
  RunWriter writer_;
};

// Returns the flags of RangeWatch, unless the route mends what leaves the range.
int fold_in(DType accumulator, const RollingCall& call) {
  const WindowRoute route = choose_route(call, accumulator);
  switch (route) {
    case WindowRoute::kSlices:
      fold_slices(call);
      return 0;
    case WindowRoute::kLanes:
      slide_in_lanes(call, accumulator);
      return 0;
    case WindowRoute::kStrips:
      slide_over_ranks(call);
      return 0;
    case WindowRoute::kTallies:
      slide_over_tallies(call);
      return 0;
    case WindowRoute::kLasts:
      find_lasts(call);
      return 0;
    default:
      break;
  }
  const RangeWatch watch;
  const StatisticLoops loops =
      EVOX_LOOP(statistic_loops)(call.folded_statistic(accumulator), accumulator);
  if (route == WindowRoute::kPasses) {
    run_tiles<StatisticRunner>(call, WindowPlan(call, accumulator, loops.states, false), loops);
  } else {
    fold_series(call,
                SeriesPlan(call.form.pass(), accumulator, loops, route == WindowRoute::kDirect));
  }
  return RangeWatch::take();
}

RangeFaults rolling(const RollingCall& call) {
  const DType accumulator = call.accumulator();
  const int flags = fold_in(accumulator, call);
  // The sums and squares of float32 always fit float64, and those of float16 fit float32.
  if (flags != 0 && accumulator == DType::kFloat32 && call.out.dtype != DType::kFloat16 &&
      traits_of(call.rolling.statistic).domain == Domain::kReal) {
    fold_in(DType::kFloat64, call);
  }
  return {.overflow = (flags & FE_OVERFLOW) != 0, .underflow = (flags & FE_UNDERFLOW) != 0};
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::RollingKernels evox_ops::RollingKernels::kCpu{cpu::rolling, cpu::spread_gradient};
