#include "cpu/window/route.h"

#include <algorithm>

#include "cpu/base/routes.h"
#include "cpu/rolling/order/order.h"
#include "cpu/rolling/order/strips.h"
#include "cpu/window/morphology/morphology.h"
#include "cpu/window/slices.h"

namespace evox_ops::cpu {
namespace {

bool suits_slices(const WindowCall& call) {
  // The passes are faster for a shorter window, and across rows.
  const int64_t min_window = call.result == WindowResult::kPicks ? 24 : 16;
  const WindowAxis& axis = call.form.axes[0];
  return call.form.has_one_axis() && call.form.inner == 1 && axis.window >= min_window &&
         axis.has_slices() && reduction_of_slices(call);
}

bool suits_pooling(const WindowCall& call) {
  // With more reads of each element, the passes' shared partial results are faster.
  constexpr int64_t kMaxReads = 16;
  // The loop needs a vector of channels, of any instruction set.
  constexpr int64_t kMinChannelBytes = 64;
  int64_t reads = 1;
  const auto has_few_reads = [&](const WindowAxis& axis) {
    reads *= std::min(axis.reads(), kMaxReads + 1);
    return axis.is_undilated() && reads <= kMaxReads;
  };
  return call.result == WindowResult::kPicks && call.input.dtype == call.accumulator() &&
         call.init_count == 1 && call.form.input_count() > 0 && call.form.axes.size() <= 2 &&
         call.form.inner * size_of(call.input.dtype) >= kMinChannelBytes &&
         std::ranges::all_of(call.form.axes, has_few_reads);
}

// Whether there is a window at every place, and each holds an element.
bool slides(const WindowAxis& axis) {
  return axis.stride == 1 && axis.is_undilated() && axis.size > 0 && axis.low < axis.window &&
         axis.out_size <= axis.low + axis.size;
}

bool suits_morphology(const WindowCall& call) {
  const StateFormat format{size_of(call.input.dtype), 1, true};
  const WindowAxis& across = call.form.axes.back();
  const int64_t place_bytes = format.bytes(call.form.inner);
  // The passes fold few taps where they lie, which only long rows in two dims can beat.
  const bool has_few_taps = across.window <= format.direct_taps();
  const int64_t min_row_bytes = (has_few_taps ? 2 : 1) * Morphology::kMinRowBytes;
  return (call.computation == Computation::kMax || call.computation == Computation::kMin) &&
         call.result == WindowResult::kValues && call.input.dtype == call.accumulator() &&
         call.form.axes.size() <= 2 && std::ranges::all_of(call.form.axes, slides) &&
         format.is_narrow(call.form.inner) && !(has_few_taps && call.form.has_one_axis()) &&
         across.window <= Morphology::kMaxWindowBytes / place_bytes &&
         std::min(across.size, across.out_size) * place_bytes >= min_row_bytes;
}

bool suits_series(const RollingCall& call, DType accumulator) {
  // A shorter line costs more to find in the series than to fold.
  constexpr int64_t kMinLineElements = 48;
  const auto [outer, axis, inner] = call.form.pass();
  // The series stores its padding, so there must not be much.
  if (!call.form.has_one_axis() || !is_floating(accumulator) || axis.window == 1 ||
      axis.size * inner < kMinLineElements || axis.span() / 2 > axis.size + axis.out_size) {
    return false;
  }
  // An index counts through the series, in a lane as wide as the accumulator.
  const bool fits = accumulator == DType::kFloat64 || outer * axis.span() < kHighest<int32_t> / 4;
  return !traits_of(call.rolling.statistic).is_indexed ||
         (fits &&
          (call.has_indices_along_axis() || call.rolling.index_count == call.form.input_count()));
}

bool suits_direct(const RollingCall& call) {
  // Beyond this, scans take fewer steps. A spread that is folded directly also saves divisions.
  const int64_t max_window = is_spread(call.rolling.statistic) ? 8 : 5;
  const WindowAxis& axis = call.form.axes[0];
  // A tile has whole rows, two windows high, which must not exceed the input.
  return !traits_of(call.rolling.statistic).is_indexed && axis.window <= max_window &&
         axis.size >= 2 * axis.window;
}

// The most positions for which lanes beat the general route.
int64_t max_lane_positions(const RollingCall& call, DType accumulator) {
  const bool has_picks = call.order_picks.are_wanted();
  if (call.rolling.statistic == Statistic::kLast) {
    // The running count fills its vectors from four columns, or along a line without a stride.
    const int64_t inner = call.form.inner;
    const bool is_scalar = inner < 4 && (inner > 1 || call.form.axes[0].stride > 1);
    // Then only memory limits the lanes: a tile takes about 1 KB a position.
    return is_scalar && !has_picks ? call.scratch_budget() / 2048 : 0;
  }
  // Their time grows with the window, and here nears that of the strips.
  const int64_t bytes = call.rolling.statistic == Statistic::kRank ? 4096 : has_picks ? 1024 : 2048;
  return bytes / size_of(accumulator);
}

bool suits_lanes(const RollingCall& call, DType accumulator) {
  // Lanes slide along the first axis, even if another would save more.
  const int64_t handicap = most_shared_axis(call.form)->reads() / call.form.axes[0].reads();
  int64_t room = max_lane_positions(call, accumulator) / handicap;
  for (const WindowAxis& axis : call.form.axes) {
    room /= axis.window;
  }
  // Float64 would make ties among large integers.
  const bool is_exact =
      call.rolling.statistic != Statistic::kRank || call.input.dtype != DType::kInt64;
  return room > 0 && is_exact && call.form.input_count() > 0;
}

// They are slower than the strips, but take no memory for each element.
bool suits_tallies(const RollingCall& call) {
  return size_of(call.input.dtype) <= 2 && !call.order_picks.are_wanted() &&
         StripPlan(call.form).sorting_bytes(call.input.dtype) > call.scratch_budget();
}

WindowRoute order_route(const RollingCall& call, DType accumulator) {
  using enum WindowRoute;
  // Lanes are faster for a shorter one.
  constexpr int64_t kMinSelectedWindow = 64;
  return call.has_quantiles_of_slices(kMinSelectedWindow) ? kSlices
         : suits_lanes(call, accumulator)                 ? kLanes
         : call.rolling.statistic == Statistic::kLast     ? kLasts
         : suits_tallies(call)                            ? kTallies
                                                          : kStrips;
}

}  // namespace

WindowRoute choose_route(const WindowCall& call) {
  using enum WindowRoute;
  return recorded(Family::kWindow, suits_slices(call)       ? kSlices
                                   : suits_pooling(call)    ? kPooling
                                   : suits_morphology(call) ? kMorphology
                                                            : kPasses);
}

WindowRoute choose_route(const RollingCall& call, DType accumulator) {
  using enum WindowRoute;
  if (traits_of(call.rolling.statistic).is_order) {
    return recorded(Family::kWindow, order_route(call, accumulator));
  }
  return recorded(Family::kWindow, call.reduction_of_slices()         ? kSlices
                                   : !suits_series(call, accumulator) ? kPasses
                                   : suits_direct(call)               ? kDirect
                                                                      : kSeries);
}

}  // namespace evox_ops::cpu
