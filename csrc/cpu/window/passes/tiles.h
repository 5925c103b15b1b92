// Runs a call's passes tile by tile, so that they all run in the cache. The caller supplies the two
// ends of the fold: from elements to states, and from states to results.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <utility>

#include "cpu/window/passes/plan.h"

namespace evox_ops::cpu {

struct WindowTile {
  int64_t first_item;
  int64_t items;
  // Along the first axis.
  int64_t first_output;
  int64_t outputs;
  // Of all its outputs.
  int64_t offset;
  int64_t count;

  WindowTile(const WindowPlan& plan, int64_t number);

  // Its own form and its first element, if `first_axis` stands for the call's.
  std::pair<WindowForm, int64_t> elements(const WindowPlan& plan,
                                          const WindowAxis& first_axis) const;

  // Its part of an output, which may be unwanted.
  std::byte* in(const Output& out) const {
    return out.data != nullptr ? out.data + offset * size_of(out.dtype) : nullptr;
  }
};

// Holds one thread's scratch memory.
class TileFolder {
 public:
  // Fills in the states of `count` elements from an offset on.
  using Lift = std::function<void(States states, int64_t offset, int64_t count)>;

  TileFolder(const Windows& call, const WindowPlan& plan, Lift lift);

  struct Folded {
    States states;  // in the output, if the plan can write there
    bool has_init = false;
  };

  // The last pass may take in `init`, as Taps does, which saves another.
  Folded fold(const WindowTile& tile, const std::byte* init = nullptr);

 private:
  Folded fold(const WindowTile& tile, const WindowAxis& first_axis, const std::byte* init);

  const Windows* call_;
  const WindowPlan* plan_;
  Lift lift_;
  PassRunner runner_;
  std::array<Scratch, 2> buffers_;
  Scratch totals_;
};

// Makes a `Runner(call, plan, extra...)` for each thread, and calls its `run(tile)`.
template <class Runner, class Call, class... Extra>
void run_tiles(const Call& call, const WindowPlan& plan, const Extra&... extra) {
  const int64_t tiles = ceil_div(plan.form.outer, plan.items_per_tile) * plan.band_count();
  const int64_t tile_elements = (plan.form.input_count() + plan.form.output_count()) / tiles;
  const int64_t grain =
      larger(kGrainElements / (tile_elements + 1), ceil_div(tiles, plan.max_threads));
  parallel_for(tiles, grain, [&](int64_t begin, int64_t end) {
    Runner runner(call, plan, extra...);
    for (int64_t tile = begin; tile < end; ++tile) {
      runner.run(WindowTile(plan, tile));
    }
  });
}

}  // namespace evox_ops::cpu
