#include "cpu/window/passes/tiles.h"

#include <algorithm>

namespace evox_ops::cpu {

WindowTile::WindowTile(const WindowPlan& plan, int64_t number)
    : first_item(number / plan.band_count() * plan.items_per_tile),
      items(std::min(plan.items_per_tile, plan.form.outer - first_item)),
      first_output(number % plan.band_count() * plan.band),
      outputs(std::min(plan.band, plan.form.axes[0].out_size - first_output)),
      offset((first_item * plan.form.axes[0].out_size + first_output) * plan.output_row),
      count(items * outputs * plan.output_row) {}

std::pair<WindowForm, int64_t> WindowTile::elements(const WindowPlan& plan,
                                                    const WindowAxis& first_axis) const {
  WindowForm form = plan.form;
  form.outer = items;
  int64_t first_element = 0;
  if (outputs < first_axis.out_size || first_axis.window < form.axes[0].window) {
    form.axes[0] = first_axis.slice(first_output, outputs);
    first_element = first_axis.elements_before(first_output * first_axis.stride);
  }
  return {std::move(form), (first_item * first_axis.size + first_element) * plan.input_row};
}

TileFolder::TileFolder(const Windows& call, const WindowPlan& plan, Lift lift)
    : call_(&call),
      plan_(&plan),
      lift_(std::move(lift)),
      runner_(plan.format, plan.loops.scalar_sweep, plan.max_sliding_bytes) {}

TileFolder::Folded TileFolder::fold(const WindowTile& tile, const std::byte* init) {
  const WindowAxis& axis = plan_->form.axes[0];
  if (plan_->positions == axis.window) {
    return fold(tile, axis, init);
  }
  // The window's own states would take too much memory.
  const PassLoops& loops = plan_->loops.passes;
  const States totals = runner_.reserve(totals_, tile.count);
  loops.fold({totals, 0}, {totals, 0}, {1, tile.count}, {0, 0});
  for (int64_t first = 0; first < axis.window; first += plan_->positions) {
    const WindowAxis part =
        axis.with_positions(first, std::min(plan_->positions, axis.window - first));
    loops.merge(totals, fold(tile, part, nullptr).states, tile.count);
  }
  return {totals};
}

TileFolder::Folded TileFolder::fold(const WindowTile& tile,
                                    const WindowAxis& first_axis,
                                    const std::byte* init) {
  const bool is_whole = first_axis.window == plan_->form.axes[0].window;
  const auto [form, offset] = tile.elements(*plan_, first_axis);
  const int64_t count = form.input_count();
  const int64_t input_width = size_of(call_->input.dtype);
  const std::byte* const elements = call_->input.data + offset * input_width;
  ConstStates source{elements};
  if (!plan_->reads_in_place) {
    const States states = runner_.reserve(buffers_[0], count);
    lift_(states, offset, count);
    source = states;
  }
  const Output& out = call_->picks.data != nullptr ? call_->picks : call_->out;
  const int64_t next_count = std::min(count, plan_->form.input_count() - offset - count);
  runner_.expect(
      {tile.in(out), static_cast<size_t>(is_whole ? tile.count * size_of(out.dtype) : 0)},
      {elements + count * input_width, static_cast<size_t>(next_count * input_width)});

  const WindowLoops& loops = plan_->loops;
  const bool is_nan_free =
      plan_->is_busy && loops.has_nan != nullptr && !loops.has_nan(source.value, count);
  const WindowPasses passes = form.passes();
  Folded folded{};
  for (size_t step = 0; step < passes.size(); ++step) {
    const bool is_in_place = step + 1 == passes.size() && is_whole && plan_->writes_in_place;
    folded.states = is_in_place
                        ? States{tile.in(out)}
                        : runner_.reserve(buffers_.at((step + 1) % 2), passes[step].output_count());
    folded.has_init =
        runner_.run(is_nan_free ? loops.passes_without_nan : loops.passes, folded.states, source,
                    passes[step], is_in_place && !is_nan_free ? init : nullptr);
    source = folded.states;
  }
  return folded;
}

}  // namespace evox_ops::cpu
