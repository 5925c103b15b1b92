// reduce_window and rolling, in tiles whose passes all run in the cache.

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "cpu/base/range_watch.h"
#include "cpu/base/runtime.h"
#include "cpu/base/staging.h"
#include "cpu/rolling/series.h"
#include "cpu/rolling/spread_gradient.h"
#include "cpu/rolling/wide_rows.h"
#include "cpu/window/morphology/morphology.h"
#include "cpu/window/passes/plan.h"
#include "cpu/window/pooling/pooling.h"
#include "cpu/window/product/product.h"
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

// Computes the tiles of one thread.
class TileRunner {
 public:
  TileRunner(const WindowCall& call, const WindowPlan& plan)
      : call_(&call),
        plan_(&plan),
        width_(size_of(plan.accumulator)),
        loops_(plan.loops),
        runner_(plan.format, plan.loops.scalar_sweep, plan.max_sliding_bytes),
        morphology_(Morphology::of(call, plan)),
        reader_(call.input.dtype, plan.accumulator),
        init_reader_(call.init.dtype, plan.accumulator),
        writer_(plan.accumulator, call.out.dtype),
        pick_writer_(width_ == 4 ? DType::kInt32 : DType::kInt64, DType::kInt64) {}

  void run(int64_t number) {
    const WindowAxis& banded = plan_->axes[0];
    Tile tile{number / plan_->band_count() * plan_->items_per_tile, 0,
              number % plan_->band_count() * plan_->band, 0};
    tile.items = std::min(plan_->items_per_tile, plan_->batch - tile.first_item);
    tile.outputs = std::min(plan_->band, banded.out_size - tile.first_output);
    const int64_t offset =
        (tile.first_item * banded.out_size + tile.first_output) * plan_->output_row;
    const int64_t count = tile.items * tile.outputs * plan_->output_row;
    const auto part_of = [&](const Output& whole) {
      const int64_t size = size_of(whole.dtype);
      return whole.data == nullptr ? std::span<std::byte>()
                                   : std::span(whole.data + offset * size, count * size);
    };
    const std::span out = part_of(call_->out);
    const std::span picks = part_of(call_->picks);

    const States states =
        plan_->positions < banded.window
            ? fold_in_parts(tile, count)
            : fold(tile, banded, picks.empty() ? out : picks, plan_->writes_in_place);
    std::byte* results = states.value;
    if (is_statistic()) {
      results = !out.empty() && call_->out.dtype == plan_->accumulator ? out.data() : results;
      plan_->statistic.finish(results, states, count, call_->rolling);
    } else if (!std::exchange(has_init_, false)) {
      finish(states, offset, count);
    }
    if (!out.empty() && results != out.data()) {
      writer_.write(out.data(), 1, results, count);
    }
    if (!picks.empty()) {
      pick_writer_.write(picks.data(), 1, is_statistic() ? results : states.field(1), count);
    }
  }

 private:
  struct Tile {
    int64_t first_item;
    int64_t items;
    // Along axes[0].
    int64_t first_output;
    int64_t outputs;
  };

  bool is_statistic() const {
    return call_->result == WindowResult::kStatistic;
  }

  bool has_weights() const {
    return call_->result == WindowResult::kExpSums || call_->result == WindowResult::kDistances;
  }

  // The states of the tile's windows, with `banded` as their first axis.
  States fold(const Tile& tile, const WindowAxis& banded, std::span<std::byte> out, bool in_place) {
    int64_t first_element = 0;
    WindowAxes axes = plan_->axes;
    if (tile.outputs < banded.out_size || banded.window < axes[0].window) {
      axes[0] = banded.slice(tile.first_output, tile.outputs);
      first_element = banded.elements_before(tile.first_output * banded.stride);
    }
    const int64_t count = tile.items * axes[0].size * plan_->input_row;
    const int64_t offset = (tile.first_item * banded.size + first_element) * plan_->input_row;
    ConstStates source = lift(offset, count);
    if (morphology_ &&
        morphology_->fold(out.data(), source.value, tile.items, axes[0], buffers_[1])) {
      return {out.data()};
    }
    const int64_t next_count = std::min(count, call_->input_count() - offset - count);
    const int64_t input_width = size_of(call_->input.dtype);
    runner_.expect(out, {call_->input.data + (offset + count) * input_width,
                         static_cast<size_t>(next_count * input_width)});
    const bool is_nan_free =
        plan_->is_busy && loops_.has_nan != nullptr && lacks_nan(source, offset, count);

    const WindowPasses passes = plan_passes(tile.items, axes);
    States target{};
    for (size_t step = 0; step < passes.size(); ++step) {
      target = step + 1 == passes.size() && in_place
                   ? States{out.data()}
                   : runner_.reserve(buffers_.at((step + 1) % 2), passes[step].output_count());
      const bool may_finish = step + 1 == passes.size() && in_place && !is_nan_free;
      has_init_ = runner_.run(is_nan_free ? loops_.passes_without_nan : loops_.passes, target,
                              source, passes[step], may_finish ? init_for_passes() : nullptr);
      source = target;
    }
    return target;
  }

  // Where states are results, the last pass may take in the init value, which saves another.
  const std::byte* init_for_passes() const {
    const std::byte* init = call_->init.address();
    const bool suits = is_floating(plan_->accumulator) && call_->init_count == 1;
    return suits && !loops_.is_identity(init) ? init : nullptr;
  }

  // For a window whose own states would take too much memory.
  States fold_in_parts(const Tile& tile, int64_t count) {
    const WindowAxis& banded = plan_->axes[0];
    const States totals = runner_.reserve(totals_, count);
    loops_.passes.fold({totals, 0}, {totals, 0}, {1, count}, {0, 0});
    for (int64_t first = 0; first < banded.window; first += plan_->positions) {
      const int64_t positions = std::min(plan_->positions, banded.window - first);
      const WindowAxis part = banded.with_positions(first, positions);
      loops_.passes.merge(totals, fold(tile, part, {}, /*in_place=*/false), count);
    }
    return totals;
  }

  // The states of the tile's elements. What has to be written goes to buffer 0.
  ConstStates lift(int64_t offset, int64_t count) {
    const auto elements = [&](const Input& input) {
      return input.data + offset * size_of(input.dtype);
    };
    const std::byte* values = elements(call_->input);
    if (plan_->reads_in_place) {
      return {values};
    }
    const States states = runner_.reserve(buffers_[0], count);
    if (reader_.converts() || has_weights()) {
      reader_.read_into(states.value, std::exchange(values, states.value), {0, 1}, {1, count});
    }
    if (has_weights()) {
      reader_.read_into(states.field(1), elements(call_->weights), {0, 1}, {1, count});
      loops_.lift_weighted(states, count);
    } else if (is_statistic()) {
      if (traits_of(call_->rolling.statistic).is_indexed && count > 0) {
        const auto number = width_ == 4 ? number_elements<int32_t> : number_elements<int64_t>;
        number(states.field(1), offset, count, call_->rolling);
      }
      plan_->statistic.lift(states, values, count, call_->rolling);
    } else if (loops_.lift != nullptr) {
      loops_.lift(states, values, offset, count);
    }
    return states;
  }

  // Neighbouring bands share elements, which are looked at once.
  bool lacks_nan(ConstStates source, int64_t offset, int64_t count) {
    const int64_t known =
        offset < nan_free_begin_ ? 0 : std::clamp<int64_t>(nan_free_end_ - offset, 0, count);
    const bool has_nan = loops_.has_nan(source.value + known * width_, count - known);
    nan_free_begin_ = offset;
    nan_free_end_ = has_nan ? 0 : offset + count;
    return !has_nan;
  }

  void finish(States states, int64_t offset, int64_t count) {
    const Input& init = call_->init;
    const auto read = [&](int64_t first, int64_t length) {
      return init_reader_.read(init.address() + first * size_of(init.dtype), {0, 1}, {1, length});
    };
    if (has_weights()) {
      loops_.finish_shifted(states, read(offset, count), count);
      return;
    }
    const int64_t per_init = call_->output_count() / call_->init_count;
    for (int64_t done = 0; done < count;) {
      const int64_t length = std::min(count - done, per_init - (offset + done) % per_init);
      const std::byte* value = read((offset + done) / per_init, 1);
      if (loops_.is_identity == nullptr || !loops_.is_identity(value)) {
        loops_.finish(states.plus_bytes(done * width_), value, length);
      }
      done += length;
    }
  }

  const WindowCall* call_;
  const WindowPlan* plan_;
  int64_t width_;
  WindowLoops loops_;
  PassRunner runner_;
  std::optional<Morphology> morphology_;
  BlockReader reader_;
  BlockReader init_reader_;
  RunWriter writer_;
  RunWriter pick_writer_;
  std::array<Scratch, 2> buffers_;
  Scratch totals_;
  bool has_init_ = false;
  // The elements that were last looked at, if they had no NaN.
  int64_t nan_free_begin_ = 0;
  int64_t nan_free_end_ = 0;
};

void fold_in_tiles(const WindowCall& call, DType accumulator) {
  const WindowPlan plan(call, accumulator);
  const int64_t tiles = ceil_div(plan.batch, plan.items_per_tile) * plan.band_count();
  const int64_t tile_elements = (call.input_count() + call.output_count()) / tiles;
  const int64_t grain =
      std::max(kGrainElements / (tile_elements + 1), ceil_div(tiles, plan.max_threads));
  parallel_for(tiles, grain, [&](int64_t begin, int64_t end) {
    TileRunner runner(call, plan);
    for (int64_t tile = begin; tile < end; ++tile) {
      runner.run(tile);
    }
  });
}

void fold_statistic(const WindowCall& call, DType accumulator) {
  if (const auto rows = WideRows::of(call, accumulator)) {
    rows->fold(call);
  } else if (const auto series = SeriesPlan::of(call, accumulator)) {
    fold_series(call, *series);
  } else {
    fold_in_tiles(call, accumulator);
  }
}

RangeFaults reduce_window(const WindowCall& call) {
  if (const auto slices = Slices::of(call)) {
    slices->fold(call);
    return {};
  }
  const DType accumulator = call.accumulator();
  if (call.result != WindowResult::kStatistic) {
    const auto pooling = Pooling::of(call);
    pooling ? pooling->pick(call) : fold_in_tiles(call, accumulator);
    return {};
  }
  const RangeWatch watch;
  fold_statistic(call, accumulator);
  // The sums and squares of float32 always fit float64, and those of float16 fit float32.
  const int flags = RangeWatch::take();
  if (accumulator == DType::kFloat32 && traits_of(call.rolling.statistic).is_real &&
      call.out.dtype != DType::kFloat16 && flags != 0) {
    fold_statistic(call, DType::kFloat64);
  }
  return {.overflow = (flags & FE_OVERFLOW) != 0, .underflow = (flags & FE_UNDERFLOW) != 0};
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::WindowKernels evox_ops::WindowKernels::kCpu{
    cpu::reduce_window, cpu::spread_gradient, cpu::window_product};
