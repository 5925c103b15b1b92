// reduce_window: each route's call, and the two ends of a fold in tiles.

#include <algorithm>
#include <optional>
#include <utility>

#include "cpu/base/staging.h"
#include "cpu/window/morphology/morphology.h"
#include "cpu/window/passes/tiles.h"
#include "cpu/window/pooling/pooling.h"
#include "cpu/window/product/product.h"
#include "cpu/window/route.h"
#include "cpu/window/slices.h"

namespace evox_ops::cpu {
namespace {

class FoldRunner {
 public:
  FoldRunner(const WindowCall& call, const WindowPlan& plan, WindowRoute route)
      : call_(&call),
        plan_(&plan),
        loops_(&plan.loops),
        folder_(call, plan, [this](auto... elements) { lift(elements...); }),
        reader_(call.input.dtype, plan.accumulator),
        init_reader_(call.init.dtype, plan.accumulator),
        writer_(plan.accumulator, call.out.dtype),
        pick_writer_(plan.format.element_size == 4 ? DType::kInt32 : DType::kInt64, DType::kInt64) {
    if (route == WindowRoute::kMorphology && plan.positions == plan.form.axes[0].window) {
      morphology_.emplace(call, plan.loops, plan.format);
    }
  }

  void run(const WindowTile& tile) {
    std::byte* const out = tile.in(call_->out);
    const auto [states, has_init] = morphology_ && folds_by_rows(*morphology_, tile)
                                        ? TileFolder::Folded{{out}}
                                        : folder_.fold(tile, init_for_passes());
    if (!has_init) {
      finish(states, tile.offset, tile.count);
    }
    if (out != nullptr && states.value != out) {
      writer_.write(out, 1, states.value, tile.count);
    }
    if (std::byte* const picks = tile.in(call_->picks)) {
      pick_writer_.write(picks, 1, states.field(1), tile.count);
    }
  }

 private:
  bool has_weights() const {
    return call_->result == WindowResult::kExpSums || call_->result == WindowResult::kDistances;
  }

  bool folds_by_rows(Morphology& morphology, const WindowTile& tile) const {
    const auto [form, offset] = tile.elements(*plan_, plan_->form.axes[0]);
    return morphology.fold(tile.in(call_->out), call_->input.data + plan_->format.bytes(offset),
                           form);
  }

  const std::byte* init_for_passes() const {
    const std::byte* init = call_->init.address();
    const bool suits =
        plan_->writes_in_place && is_floating(plan_->accumulator) && call_->init_count == 1;
    return suits && !loops_->is_identity(init) ? init : nullptr;
  }

  void lift(States states, int64_t offset, int64_t count) {
    const auto elements = [&](const Input& input) {
      return input.data + offset * size_of(input.dtype);
    };
    const std::byte* values = elements(call_->input);
    if (reader_.converts() || has_weights()) {
      reader_.read_into(states.value, std::exchange(values, states.value), {0, 1}, {1, count});
    }
    if (has_weights()) {
      reader_.read_into(states.field(1), elements(call_->weights), {0, 1}, {1, count});
      loops_->lift_weighted(states, count);
    } else if (loops_->lift != nullptr) {
      loops_->lift(states, values, offset, count);
    }
  }

  void finish(States states, int64_t offset, int64_t count) {
    const Input& init = call_->init;
    const auto read = [&](int64_t first, int64_t length) {
      return init_reader_.read(init.address() + first * size_of(init.dtype), {0, 1}, {1, length});
    };
    if (has_weights()) {
      loops_->finish_shifted(states, read(offset, count), count);
      return;
    }
    const int64_t per_init = call_->form.output_count() / call_->init_count;
    for (int64_t done = 0; done < count;) {
      const int64_t length = std::min(count - done, per_init - (offset + done) % per_init);
      const std::byte* value = read((offset + done) / per_init, 1);
      if (loops_->is_identity == nullptr || !loops_->is_identity(value)) {
        loops_->finish(states.plus_bytes(done * plan_->format.element_size), value, length);
      }
      done += length;
    }
  }

  const WindowCall* call_;
  const WindowPlan* plan_;
  const WindowLoops* loops_;
  TileFolder folder_;
  std::optional<Morphology> morphology_;
  BlockReader reader_;
  BlockReader init_reader_;
  RunWriter writer_;
  RunWriter pick_writer_;
};

void reduce_window(const WindowCall& call) {
  const WindowRoute route = choose_route(call);
  if (route == WindowRoute::kSlices) {
    fold_slices(call);
  } else if (route == WindowRoute::kPooling) {
    pick_across_channels(call);
  } else {
    const DType accumulator = call.accumulator();
    const WindowLoops loops = visit_reducer(call.computation, call.result, [&]<class R>() {
      return EVOX_LOOP(LoopsOf<R>::template on)(call.result == WindowResult::kPicks, accumulator);
    });
    const WindowPlan plan(call, accumulator, loops, traits_of(call.computation).is_idempotent);
    run_tiles<FoldRunner>(call, plan, route);
  }
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::WindowKernels evox_ops::WindowKernels::kCpu{cpu::reduce_window,
                                                            cpu::window_product};
