#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "cpu/base/range_watch.h"
#include "cpu/base/runtime.h"
#include "cpu/base/staging.h"
#include "cpu/reduce/loops.h"
#include "cpu/reduce/plan.h"
#include "cpu/reduce/reduce.h"

namespace evox_ops::cpu {
namespace {

// Equally long arrays of states, each on cache lines of its own.
class StateBuffers {
 public:
  StateBuffers(int64_t buffer_count, const ReducePlan& plan)
      : field_bytes_(
            ceil_div(plan.tile_size * plan.rows_per_group * size_of(plan.accumulator), 64) * 64),
        buffer_bytes_(field_bytes_ * plan.loops.fields),
        memory_(buffer_count * buffer_bytes_) {}

  States operator[](int64_t buffer) const {
    return {memory_.data() + buffer * buffer_bytes_, field_bytes_};
  }

 private:
  int64_t field_bytes_;
  int64_t buffer_bytes_;
  Scratch memory_;
};

// The quotient and the remainder. Most are trivial, and a division can cost as much as a short
// tile.
std::pair<int64_t, int64_t> divide(int64_t dividend, int64_t divisor) {
  if (dividend < divisor) {
    return {0, dividend};
  }
  return divisor == 1 ? std::pair(dividend, int64_t{0})
                      : std::pair(dividend / divisor, dividend % divisor);
}

struct OutputTile {
  int64_t input_offset;
  int64_t output_offset;
  int64_t size;
};

struct LeafRange {
  int64_t first;
  int64_t count;

  LeafRange half(bool second) const {
    return second ? LeafRange{first + count / 2, count - count / 2} : LeafRange{first, count / 2};
  }
};

// Reduces the tiles of one thread.
class TileReducer {
 public:
  TileReducer(const ReduceCall& call, const ReducePlan& plan, NanIndex nan_index)
      : call_(&call),
        plan_(&plan),
        loops_(plan.loops),
        width_(size_of(plan.accumulator)),
        nan_index_(nan_index),
        folds_into_output_(loops_.fields == 1 && plan.rows_per_group == 1 &&
                           plan.across.strides[1] == 1 && call.values.dtype == plan.accumulator),
        all_leaves_{0, plan.leaves_per_run * plan.other_reduced.count()},
        // One for each level of the tree, and for the leaf's own use.
        stack_(static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(all_leaves_.count))) + 3,
               plan),
        reader_(call.input.dtype, loops_.reads),
        widener_(call.input.dtype, plan.accumulator),
        value_writer_(plan.accumulator,
                      call.values.data != nullptr ? call.values.dtype : plan.accumulator),
        index_writer_(width_ == 4 ? DType::kInt32 : DType::kInt64, DType::kInt64) {
    if (may_need_rescaling(call.reduction, call.input.dtype)) {
      watch_.emplace();
    }
  }

  void reduce(int64_t tile_number) {
    const OutputTile tile = tile_at(tile_number);
    // Reading and writing memory in one loop is faster than by turns.
    const States states =
        folds_into_output_ ? States{call_->values.data + tile.output_offset * width_} : stack_[0];
    fold(tile, all_leaves_, states, 1);
    write(tile, states);
  }

  // Gives each thread whole subtrees, so the tree is the one that `reduce` builds.
  void reduce_in_parallel(int64_t tile_number, int levels) {
    const OutputTile tile = tile_at(tile_number);
    const int64_t part_count = int64_t{1} << levels;
    const StateBuffers parts(part_count, *plan_);
    parallel_for(part_count, 1, [&](int64_t begin, int64_t end) {
      TileReducer reducer(*call_, *plan_, nan_index_);
      for (int64_t part = begin; part < end; ++part) {
        LeafRange leaves = all_leaves_;
        for (int level = levels - 1; level >= 0; --level) {
          leaves = leaves.half((part >> level & 1) != 0);
        }
        reducer.fold(tile, leaves, parts[part], 0);
      }
    });
    for (int64_t gap = 1; gap < part_count; gap *= 2) {
      for (int64_t part = 0; part < part_count; part += 2 * gap) {
        loops_.merge(parts[part], parts[part + gap], tile.size);
      }
    }
    write(tile, parts[0]);
  }

 private:
  OutputTile tile_at(int64_t number) const {
    const auto [run, place] = divide(number, plan_->tiles_per_run);
    const int64_t first = place * plan_->tile_size;
    return {plan_->other_kept.offset(run, 0) + first * plan_->across.strides[0],
            plan_->other_kept.offset(run, 1) + first * plan_->across.strides[1],
            smaller(plan_->tile_size, plan_->across.size - first)};
  }

  // May use the stack from `depth` on.
  void fold(const OutputTile& tile, LeafRange leaves, States out, int64_t depth) {
    if (leaves.count > 1) {
      fold(tile, leaves.half(false), out, depth);
      fold(tile, leaves.half(true), stack_[depth], depth + 1);
      loops_.merge(out, stack_[depth], tile.size);
    } else if (const Leaf leaf = read_leaf(tile, leaves.first);
               plan_->route == ReduceRoute::kAlongRows) {
      loops_.fold_rows(out, leaf);
    } else if (plan_->route == ReduceRoute::kDownColumns ||
               leaf.extent.rows < plan_->rows_per_group) {
      loops_.fold_columns(out, leaf);
    } else {
      fold_grouped_columns(out, leaf, stack_[depth]);
    }
  }

  Leaf read_leaf(const OutputTile& tile, int64_t number) {
    const Layout::Loop& along = plan_->along;
    const auto place = divide(number, plan_->leaves_per_run);
    const int64_t run = place.first;
    const int64_t first = place.second * plan_->leaf_size;
    const auto offset = [&](size_t operand) {
      return plan_->other_reduced.offset(run, operand) + first * along.strides[operand];
    };
    const std::byte* data =
        call_->input.data + (tile.input_offset + offset(0)) * size_of(call_->input.dtype);
    Extent extent{smaller(plan_->leaf_size, along.size - first), tile.size};
    Steps steps{along.strides[0], plan_->across.strides[0]};
    if (plan_->route == ReduceRoute::kAlongRows) {
      extent = {extent.columns, extent.rows};
      steps = {steps.column, steps.row};
    }
    if (plan_->is_staged || scale_ != 1) {
      std::byte* staged = (scale_ != 1 ? widener_ : reader_).read_copy(data, steps, extent);
      if (scale_ != 1) {
        width_ == 4 ? apply_scale<float>(staged, extent) : apply_scale<double>(staged, extent);
      }
      data = staged;
      steps.row = extent.columns;
    }
    Leaf leaf{data, steps.row, extent, offset(1), along.strides[1]};
    if (loops_.replace_nan != nullptr) {
      std::byte* numbers = numbers_.reserve(extent.rows * extent.columns * width_);
      loops_.replace_nan(numbers, leaf);
      leaf.data = numbers;
      leaf.pitch = extent.columns;
    }
    return leaf;
  }

  // Folds the leaf as a wider one with fewer rows, then folds that one's states in halves.
  void fold_grouped_columns(States out, const Leaf& leaf, States spare) const {
    const int64_t group = plan_->rows_per_group;
    const auto [rows, columns] = leaf.extent;
    loops_.fold_columns(out, {leaf.data, group * columns, Extent{rows / group, group * columns},
                              leaf.first_index, group * leaf.index_step});
    if (is_indexed(call_->reduction)) {
      width_ == 4 ? offset_indices<int32_t>(out, leaf) : offset_indices<int64_t>(out, leaf);
    }
    for (int64_t half = group / 2 * columns; half >= columns; half /= 2) {
      loops_.merge(out, out.plus_bytes(half * width_), half);
    }
    if (const int64_t done = rows - rows % group; done < rows) {
      const auto* rest =
          static_cast<const std::byte*>(leaf.data) + done * columns * size_of(loops_.reads);
      loops_.fold_columns(spare, {rest, columns, Extent{rows - done, columns},
                                  leaf.first_index + done * leaf.index_step, leaf.index_step});
      loops_.merge(out, spare, columns);
    }
  }

  template <class Index>
  void offset_indices(States states, const Leaf& leaf) const {
    auto* index = reinterpret_cast<Index*>(states.field(1));
    for (int64_t row = 0; row < plan_->rows_per_group; ++row) {
      for (int64_t column = 0; column < leaf.extent.columns; ++column) {
        *index++ += static_cast<Index>(row * leaf.index_step);
      }
    }
  }

  void write(const OutputTile& tile, States states) {
    const int64_t step = plan_->across.strides[1];
    if (loops_.mark_nan != nullptr && nan_index_ == NanIndex::kNone) {
      loops_.mark_nan(states, tile.size);
    }
    if (const Output& values = call_->values; values.data != nullptr) {
      std::byte* target = values.data + tile.output_offset * size_of(values.dtype);
      std::byte* results = step == 1 && values.dtype == plan_->accumulator ? target : states.value;
      loops_.finish(results, states, tile.size, {plan_->reduced_count, call_->correction});
      if (watch_ && RangeWatch::take() != 0) {
        width_ == 4 ? rescale<float>(tile, results) : rescale<double>(tile, results);
      }
      if (results != target) {
        value_writer_.write(target, step, results, tile.size);
      }
    }
    if (const Output& indices = call_->indices; indices.data != nullptr) {
      index_writer_.write(indices.data + tile.output_offset * size_of(indices.dtype), step,
                          states.field(1), tile.size);
    }
  }

  template <class T>
  void apply_scale(std::byte* data, Extent extent) const {
    T* values = reinterpret_cast<T*>(data);
    std::for_each(values, values + extent.rows * extent.columns,
                  [scale = static_cast<T>(scale_)](T& value) { value *= scale; });
  }

  // Scaled elements are staged, in the accumulator's dtype.
  States reduce_scaled(const OutputTile& tile, double scale) {
    const DType accumulator = plan_->accumulator;
    loops_ = plan_->find_loops(call_->reduction, accumulator, accumulator, call_->skips_nan);
    scale_ = scale;
    fold(tile, all_leaves_, stack_[1], 2);
    loops_ = plan_->loops;
    scale_ = 1;
    loops_.finish(stack_[1].value, stack_[1], tile.size, {plan_->reduced_count, call_->correction});
    return stack_[1];
  }

  // It changes no result that stayed in range, so it may also run when it need not.
  template <class T>
  void rescale(const OutputTile& tile, std::byte* first_results) {
    T* results = reinterpret_cast<T*>(first_results);
    const Rescaling<T> rescaling{traits_of(call_->reduction).scaling};
    const auto redo_where = [&](const auto& is_needed, T scale) {
      if (std::count_if(results, results + tile.size, is_needed) == 0) {
        return;
      }
      const T* scaled = reinterpret_cast<const T*>(reduce_scaled(tile, scale).value);
      for (int64_t i = 0; i < tile.size; ++i) {
        results[i] =
            is_needed(results[i]) ? rescaling.unscaled(results[i], scaled[i], scale) : results[i];
      }
    };
    redo_where([=](T result) { return rescaling.must_grow(result); }, Rescaling<T>::kGrow);
    redo_where([=](T result) { return rescaling.must_shrink(result); }, Rescaling<T>::kShrink);
    RangeWatch::take();
  }

  const ReduceCall* call_;
  const ReducePlan* plan_;
  ReduceLoops loops_;
  int64_t width_;
  NanIndex nan_index_;
  bool folds_into_output_;
  LeafRange all_leaves_;
  StateBuffers stack_;
  BlockReader reader_;
  BlockReader widener_;
  RunWriter value_writer_;
  RunWriter index_writer_;
  Scratch numbers_;
  std::optional<RangeWatch> watch_;
  double scale_ = 1;
};

}  // namespace

void reduce_in_tiles(const ReduceCall& call, const ReducePlan& plan, NanIndex nan_index) {
  const int64_t tiles = plan.tiles_per_run * plan.other_kept.count();
  const int64_t tile_elements = plan.tile_size * plan.reduced_count;
  const int64_t threads = thread_count();
  // With few tiles, threads share each one.
  const int64_t parts = std::min({4 * threads, tile_elements / kGrainElements,
                                  plan.leaves_per_run * plan.other_reduced.count()});
  if (threads > 1 && tiles < 4 * threads && parts > 1) {
    TileReducer reducer(call, plan, nan_index);
    const auto levels = static_cast<int>(std::bit_width(static_cast<uint64_t>(parts))) - 1;
    for (int64_t tile = 0; tile < tiles; ++tile) {
      reducer.reduce_in_parallel(tile, levels);
    }
    return;
  }
  parallel_for(tiles, ceil_div(kGrainElements, tile_elements), [&](int64_t begin, int64_t end) {
    TileReducer reducer(call, plan, nan_index);
    for (int64_t tile = begin; tile < end; ++tile) {
      reducer.reduce(tile);
    }
  });
}

}  // namespace evox_ops::cpu
