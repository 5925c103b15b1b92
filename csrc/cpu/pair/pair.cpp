// Lays a call of rolling_pair out as panels.

#include <algorithm>
#include <utility>

#include "cpu/base/range_watch.h"
#include "cpu/pair/panel.h"

namespace evox_ops::cpu {
namespace {

// Fewer would not fill the widest vector.
constexpr int64_t kMinColumns = 8;
// So few lines are each cut into this many segments, which serve as columns.
constexpr int64_t kSegments = 32;
constexpr int64_t kMinSegmentOutputs = 8;
// Each segment reads a window more than it moves on. Up to this ratio, that beats a single lane.
constexpr int64_t kMaxOverlap = 8;

Panel panel_of(const PairCall& call) {
  const auto steps = [&](size_t dim) {
    return PairOffsets{call.x.strides[dim], call.y.strides[dim], call.out.strides[dim]};
  };
  PanelDim columns{call.pass.inner, steps(2)};
  PanelDim sheets{call.pass.outer, steps(0)};
  if (columns.count < std::min(kMinColumns, sheets.count)) {
    std::swap(columns, sheets);
  }
  return {call.pass.axis, {}, steps(1), columns, {sheets, {}}};
}

// Long segments lie an odd number of cache lines apart, so as not to compete for the same sets.
int64_t segment_outputs(int64_t outputs) {
  constexpr int64_t kLong = 4096;
  constexpr int64_t kFloatsInLine = 16;
  const int64_t each = outputs / kSegments;
  return each < kLong ? each : each - (each + kFloatsInLine) % (2 * kFloatsInLine);
}

void fold_lines(const PairCall& call, const PairLoops& loops) {
  const Panel panel = panel_of(call);
  const WindowAxis& axis = panel.axis;
  // Only the windows without padding are alike.
  const int64_t first = std::max<int64_t>(ceil_div(axis.low, axis.stride), 0);
  const int64_t end =
      std::min(floor_div(axis.low + axis.size - axis.window, axis.stride) + 1, axis.out_size);
  const int64_t outputs = segment_outputs(end - first);
  if (panel.columns.count >= kMinColumns || outputs < kMinSegmentOutputs ||
      outputs * axis.stride < axis.window / kMaxOverlap) {
    fold_panel(call, loops, panel);
    return;
  }
  Panel segments = panel.slice(first, outputs);
  segments.sheets[1] = panel.columns;
  segments.columns = {kSegments, PairOffsets{}.plus(panel.along, outputs * axis.stride, outputs)};
  fold_panel(call, loops, segments);
  for (const auto& [begin, stop] :
       {std::pair<int64_t, int64_t>(0, first), {first + outputs * kSegments, axis.out_size}}) {
    if (begin < stop) {
      fold_panel(call, loops, panel.slice(begin, stop - begin));
    }
  }
}

void fold_pairs(const PairCall& call) {
  const RangeWatch watch;
  fold_lines(call, EVOX_LOOP(pair_loops)(/*is_scaled=*/false));
  if (RangeWatch::take() != 0 && call.may_leave_range()) {
    fold_lines(call, EVOX_LOOP(pair_loops)(/*is_scaled=*/true));
  }
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::PairKernels evox_ops::PairKernels::kCpu{cpu::fold_pairs};
