#include "cpu/window/passes/plan.h"

#include <algorithm>
#include <array>
#include <vector>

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
  WindowForm tile = plan.form;
  WindowAxis& first = tile.axes[0];
  const bool has_parts = positions < first.window;
  first.window = positions;
  first.out_size = band;
  first.size = std::min(first.size, ceil_div(first.span(), first.base_dilation));
  tile.outer = std::min(plan.items_per_tile, tile.outer);
  std::array<int64_t, 2> states{plan.reads_in_place ? 0 : tile.input_count(), 0};
  const WindowPasses passes = tile.passes();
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
  const WindowAxis& first = plan.form.axes[0];
  const int64_t group = std::min(ceil_div(first.dilated_window(), first.stride), first.out_size);
  const int64_t wanted = ceil_div(first.out_size, ceil_div(item, tile_elements(plan)));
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

}  // namespace

WindowPlan::WindowPlan(const Windows& call,
                       DType accumulator,
                       const WindowLoops& loops,
                       bool is_idempotent)
    : form(call.form),
      accumulator(accumulator),
      loops(loops),
      format{size_of(accumulator), loops.fields, is_idempotent},
      reads_in_place(loops.is_identity != nullptr && call.input.dtype == accumulator),
      writes_in_place(loops.is_identity != nullptr && call.out.dtype == accumulator),
      input_row(form.row(&WindowAxis::size)),
      output_row(form.row(&WindowAxis::out_size)),
      is_busy(loops.fields > 1 ||
              std::ranges::any_of(form.axes, [](auto& axis) { return axis.window > 4; })) {
  const int64_t item = std::max(form.input_count(), form.output_count()) / form.outer;
  items_per_tile = std::max<int64_t>(tile_elements(*this) / item, 1);
  const int64_t output_bytes = size_of((call.out.data != nullptr ? call.out : call.picks).dtype);
  // Three times input plus output, less the dense copy that the input may be.
  const int64_t budget =
      std::max(kMinBudgetBytes, 2 * form.input_count() * size_of(call.input.dtype) +
                                    3 * form.output_count() * output_bytes);
  const Cut cut = choose_cut(*this, item, budget);
  band = cut.band;
  positions = cut.positions;
  max_sliding_bytes = budget - cut.buffers;
  max_threads = std::max<int64_t>(budget / (cut.buffers + cut.sliding + 1), 1);
}

}  // namespace evox_ops::cpu
