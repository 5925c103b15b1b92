// reduce_window, one dim after another. The output is cut into tiles whose passes all run in the
// cache: several items of the batch, or a band along the first dim that has a window.

#include "cpu/simd/window.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "cpu/backend.h"
#include "cpu/runtime.h"
#include "cpu/staging.h"
#include "cpu/window_pass.h"

namespace evox_ops::cpu {
namespace {

constexpr int64_t kTileElements = 16384;

struct WindowPlan {
  int64_t batch = 1;             // the product of the leading dims that have no window
  std::vector<WindowAxis> axes;  // the other dims; never none
  // Elements per step along axes[0].
  int64_t input_row = 1;
  int64_t output_row = 1;
  DType accumulator{};
  int64_t items_per_tile = 1;
  int64_t band{};
  // Whether elements are combined often enough to repay a look at them first.
  bool is_busy{};

  explicit WindowPlan(const WindowCall& call) {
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
    accumulator = call.accumulator();
    is_busy = call.result == WindowResult::kPicks ||
              std::any_of(axes.begin(), axes.end(),
                          [](const WindowAxis& axis) { return axis.window > 4; });

    const WindowAxis& first = axes[0];
    const int64_t item = std::max(first.size * input_row, first.out_size * output_row);
    items_per_tile = std::max<int64_t>(kTileElements / item, 1);
    // Neighbouring bands share a window's worth of input. A sweep across wide rows loses nothing
    // by that if bands are whole groups; sliding along narrow ones needs longer bands.
    const int64_t group = std::min(ceil_div(first.dilated_window(), first.stride), first.out_size);
    const int64_t wanted = ceil_div(first.out_size, ceil_div(item, kTileElements));
    const int64_t groups = std::max<int64_t>(ceil_div(wanted, group), input_row < 64 ? 8 : 1);
    band = groups > first.out_size / group ? first.out_size : groups * group;
  }

  int64_t band_count() const {
    return ceil_div(axes[0].out_size, band);
  }
};

// Computes the tiles of one thread.
class TileRunner {
 public:
  TileRunner(const WindowCall& call, const WindowPlan& plan)
      : call_(&call),
        plan_(&plan),
        width_(size_of(plan.accumulator)),
        loops_(EVOX_FOR_ACTIVE_ISA(window_loops)(call.computation, call.result, plan.accumulator)),
        passes_(width_, loops_.is_pair, is_idempotent(call.computation)),
        reader_(call.input.dtype, plan.accumulator),
        writer_(call.result == WindowResult::kPicks ? index_dtype() : plan.accumulator,
                call.out.dtype) {}

  void run(int64_t tile) {
    const WindowAxis& banded = plan_->axes[0];
    const int64_t first_item = tile / plan_->band_count() * plan_->items_per_tile;
    const int64_t first_output = tile % plan_->band_count() * plan_->band;
    const int64_t items = std::min(plan_->items_per_tile, plan_->batch - first_item);
    int64_t first_element = 0;
    axes_ = plan_->axes;
    if (plan_->band < banded.out_size) {
      axes_[0] = banded.slice(first_output, std::min(plan_->band, banded.out_size - first_output));
      first_element = banded.elements_before(first_output * banded.stride);
    }
    const int64_t out_offset = (first_item * banded.out_size + first_output) * plan_->output_row;
    const int64_t out_count = items * axes_[0].out_size * plan_->output_row;
    std::byte* out = call_->out.data + out_offset * size_of(call_->out.dtype);
    const bool in_place = !loops_.is_pair && call_->out.dtype == plan_->accumulator;

    const int64_t count = items * axes_[0].size * plan_->input_row;
    const int64_t offset = (first_item * banded.size + first_element) * plan_->input_row;
    const ConstStates source = lift(offset, count);
    const int64_t next_count = std::min(count, call_->input_count() - offset - count);
    const int64_t input_width = size_of(call_->input.dtype);
    passes_.expect({out, static_cast<size_t>(out_count * size_of(call_->out.dtype))},
                   {call_->input.data + (offset + count) * input_width,
                    static_cast<size_t>(next_count * input_width)});
    const bool is_nan_free =
        plan_->is_busy && loops_.has_nan != nullptr && lacks_nan(source, offset, count);
    const States states = run_passes(is_nan_free ? loops_.passes_without_nan : loops_.passes,
                                     source, items, in_place ? out : nullptr);
    finish(states, out_offset, out_count);
    if (!in_place) {
      writer_.write(out, 1, call_->result == WindowResult::kPicks ? states.extra : states.value,
                    out_count);
    }
  }

 private:
  DType index_dtype() const {
    return width_ == 4 ? DType::kInt32 : DType::kInt64;
  }

  // The states of the tile's elements. What has to be written goes to buffer 0.
  ConstStates lift(int64_t offset, int64_t count) {
    const auto elements = [&](const Input& input) {
      return input.data + offset * size_of(input.dtype);
    };
    if (!loops_.is_pair && !reader_.converts()) {
      return {elements(call_->input), elements(call_->input)};
    }
    const States states = passes_.reserve(buffers_[0], count);
    if (reader_.converts()) {
      reader_.read_into(states.value, elements(call_->input), {0, 1}, {1, count});
    }
    if (call_->result == WindowResult::kExpSums) {
      reader_.read_into(states.extra, elements(call_->weights), {0, 1}, {1, count});
    } else if (loops_.is_pair) {
      width_ == 4 ? lift_extras<float>(states, offset, count)
                  : lift_extras<double>(states, offset, count);
    }
    return {reader_.converts() ? states.value : elements(call_->input), states.extra};
  }

  template <class T>
  void lift_extras(States states, int64_t offset, int64_t count) const {
    if (call_->result == WindowResult::kPicks) {
      auto* indices = reinterpret_cast<Signed<T>*>(states.extra);
      std::iota(indices, indices + count, static_cast<Signed<T>>(offset));
    } else {
      std::fill_n(reinterpret_cast<T*>(states.extra), count, T{1});
    }
  }

  // Neighbouring bands share elements, which are looked at once.
  bool lacks_nan(ConstStates source, int64_t offset, int64_t count) {
    const int64_t known = std::clamp<int64_t>(nan_free_end_ - offset, 0, count);
    const bool has_nan = loops_.has_nan(source.value + known * width_, count - known);
    nan_free_end_ = has_nan ? 0 : offset + count;
    return !has_nan;
  }

  // The dims that shrink most go first, so no intermediate exceeds both the input and the output.
  States run_passes(const PassLoops& loops, ConstStates source, int64_t items, std::byte* out) {
    order_.clear();
    for (size_t dim = 0; dim < axes_.size(); ++dim) {
      if (dim == 0 || !axes_[dim].is_identity()) {
        order_.push_back(dim);
      }
    }
    const auto shrinkage = [&](size_t dim) {
      return static_cast<double>(axes_[dim].size) / static_cast<double>(axes_[dim].out_size);
    };
    std::sort(order_.begin(), order_.end(), [&](size_t a, size_t b) {
      return shrinkage(a) != shrinkage(b) ? shrinkage(a) > shrinkage(b) : a < b;
    });

    States target{};
    for (size_t step = 0; step < order_.size(); ++step) {
      const size_t dim = order_[step];
      Pass pass{items, axes_[dim], 1};
      for (size_t other = 0; other < axes_.size(); ++other) {
        (other < dim ? pass.outer : pass.inner) *= other == dim ? 1 : axes_[other].size;
      }
      const int64_t count = pass.outer * pass.axis.out_size * pass.inner;
      target = step + 1 == order_.size() && out != nullptr
                   ? States{out, out}
                   : passes_.reserve(buffers_.at((step + 1) % 2), count);
      if (count > 0) {
        passes_.run(loops, target, source, pass);
      }
      axes_[dim].size = axes_[dim].out_size;
      source = target;
    }
    return target;
  }

  void finish(States states, int64_t offset, int64_t count) {
    const Input& init = call_->init;
    const auto read = [&](int64_t first, int64_t length) {
      return reader_.read(init.address() + first * size_of(init.dtype), {0, 1}, {1, length});
    };
    if (call_->result == WindowResult::kExpSums) {
      loops_.finish(states, read(offset, count), count);
      return;
    }
    const int64_t per_init = call_->output_count() / call_->init_count;
    for (int64_t done = 0; done < count;) {
      const int64_t length = std::min(count - done, per_init - (offset + done) % per_init);
      const std::byte* value = read((offset + done) / per_init, 1);
      if (loops_.is_pair || !loops_.is_identity(value)) {
        loops_.finish(states.plus_bytes(done * width_), value, length);
      }
      done += length;
    }
  }

  const WindowCall* call_;
  const WindowPlan* plan_;
  int64_t width_;
  WindowLoops loops_;
  PassRunner passes_;
  BlockReader reader_;
  RunWriter writer_;
  std::array<Scratch, 2> buffers_;
  std::vector<WindowAxis> axes_;
  std::vector<size_t> order_;
  int64_t nan_free_end_ = 0;  // of the last tile's elements, or 0
};

}  // namespace

void CpuBackend::reduce_window(const WindowCall& call) const {
  const WindowPlan plan(call);
  const int64_t tiles = ceil_div(plan.batch, plan.items_per_tile) * plan.band_count();
  const int64_t tile_elements = (call.input_count() + call.output_count()) / tiles;
  parallel_for(tiles, kGrainElements / (tile_elements + 1), [&](int64_t begin, int64_t end) {
    TileRunner runner(call, plan);
    for (int64_t tile = begin; tile < end; ++tile) {
      runner.run(tile);
    }
  });
}

}  // namespace evox_ops::cpu
