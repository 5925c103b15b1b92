#include "cpu/window/passes/plan.h"

#include <algorithm>
#include <array>
#include <functional>

#include "core/window/fold.h"

namespace evox_ops::cpu {
namespace {

constexpr int64_t kTileElements = 16384;
constexpr int64_t kMinBudgetBytes = int64_t{1} << 20U;
// States are at most 32 times as wide as elements, so finer cuts are never needed.
constexpr int64_t kMaxWindowParts = 64;

int64_t tile_elements(const WindowPlan& plan) {
  return kTileElements * std::max<int64_t>(4 / plan.format.bytes(1), 1);
}

// A size of tile, and the bytes that one thread needs for it.
struct Cut {
  int64_t band;
  int64_t positions;
  int64_t buffers = 0;
  int64_t sliding = 0;
};

Cut measure(const WindowPlan& plan, int64_t band, int64_t positions) {
  WindowAxes axes = plan.axes;
  WindowAxis& first = axes[0];
  const bool has_parts = positions < first.window;
  first.window = positions;
  first.out_size = band;
  const int64_t span = (band - 1) * first.stride + first.dilated_window();
  first.size = std::min(first.size, ceil_div(span, first.base_dilation));

  const int64_t items = std::min(plan.items_per_tile, plan.batch);
  std::array<int64_t, 2> states{plan.reads_in_place ? 0 : items * first.size * plan.input_row, 0};
  const WindowPasses passes = plan_passes(items, axes);
  Cut cut{band, positions};
  for (size_t step = 0; step < passes.size(); ++step) {
    if (step + 1 < passes.size() || !plan.writes_in_place || has_parts) {
      int64_t& buffer = states.at((step + 1) % 2);
      buffer = std::max(buffer, passes[step].output_count());
    }
    cut.sliding = std::max(cut.sliding, sliding_bytes(plan.format, passes[step]));
  }
  const int64_t totals = has_parts ? passes.back().output_count() : 0;
  cut.buffers = plan.format.bytes(states[0] + states[1] + totals);
  return cut;
}

// The fastest cut that fits the budget, or else the smallest.
Cut choose_cut(const WindowPlan& plan, int64_t item, int64_t budget) {
  // Neighbouring bands share a window's worth of input. A sweep across wide rows loses nothing by
  // that if bands are whole groups; sliding along narrow ones needs longer bands.
  const WindowAxis& first = plan.axes[0];
  const int64_t group = std::min(ceil_div(first.dilated_window(), first.stride), first.out_size);
  const int64_t wanted = ceil_div(first.out_size, ceil_div(item, tile_elements(plan)));
  // A lone pass that reads its few taps where they lie shares nothing.
  if (plan.reads_in_place && !plan.is_busy && first.stride == 1 && first.base_dilation == 1 &&
      std::all_of(plan.axes.begin() + 1, plan.axes.end(), std::mem_fn(&WindowAxis::is_identity))) {
    return measure(plan, wanted, first.window);
  }
  int64_t groups = std::max<int64_t>(ceil_div(wanted, group), plan.input_row < 64 ? 8 : 1);

  std::vector<Cut> cuts;
  for (; groups > 0; groups /= 2) {
    const int64_t band = groups > first.out_size / group ? first.out_size : groups * group;
    const Cut cut = measure(plan, band, first.window);
    if (cut.buffers + cut.sliding <= budget || plan.items_per_tile > 1) {
      return cut;
    }
    cuts.push_back(cut);
  }
  for (int64_t parts = 2; parts <= kMaxWindowParts; parts *= 2) {
    cuts.push_back(measure(plan, ceil_div(group, parts), ceil_div(first.window, parts)));
  }
  return *std::min_element(cuts.begin(), cuts.end(), [&](const Cut& a, const Cut& b) {
    return std::max(a.buffers, budget) < std::max(b.buffers, budget);
  });
}

WindowLoops loops_for(const WindowCall& call) {
  return visit_reducer(call.computation, call.result, [&]<class R>() {
    return EVOX_LOOP(LoopsOf<R>::template on)(call.result == WindowResult::kPicks,
                                              call.accumulator());
  });
}

}  // namespace

WindowPlan::WindowPlan(const WindowCall& call, DType accumulator)
    : accumulator(accumulator), statistic{}, loops{}, format{size_of(accumulator), 0, false} {
  if (call.result == WindowResult::kStatistic) {
    statistic = EVOX_LOOP(statistic_loops)(call.folded_statistic(accumulator), accumulator);
    loops = statistic.states;
  } else {
    loops = loops_for(call);
    format.is_idempotent = traits_of(call.computation).is_idempotent;
    reads_in_place = loops.is_identity != nullptr && call.input.dtype == accumulator;
    writes_in_place = loops.is_identity != nullptr && call.out.dtype == accumulator;
  }
  format.fields = loops.fields;
  for (const WindowAxis& axis : call.axes) {
    if (axes.empty() && axis.is_identity()) {
      batch *= axis.size;
      continue;
    }
    if (!axes.empty()) {
      input_row *= axis.size;
      output_row *= axis.out_size;
    }
    axes.push_back(axis);
  }
  if (axes.empty()) {
    axes.push_back({1, 1});
  }
  is_busy =
      call.result == WindowResult::kPicks ||
      std::any_of(axes.begin(), axes.end(), [](const WindowAxis& axis) { return axis.window > 4; });

  const int64_t item = std::max(axes[0].size * input_row, axes[0].out_size * output_row);
  items_per_tile = std::max<int64_t>(tile_elements(*this) / item, 1);
  const int64_t output_bytes = size_of((call.out.data != nullptr ? call.out : call.picks).dtype);
  // Three times input plus output, less the dense copy that the input may be.
  const int64_t budget =
      std::max(kMinBudgetBytes, 2 * call.input_count() * size_of(call.input.dtype) +
                                    3 * call.output_count() * output_bytes);
  const Cut cut = choose_cut(*this, item, budget);
  band = cut.band;
  positions = cut.positions;
  max_sliding_bytes = budget - cut.buffers;
  max_threads = std::max<int64_t>(budget / (cut.buffers + cut.sliding + 1), 1);
}

}  // namespace evox_ops::cpu
