// A tile of a panel's columns is staged as float64, a batch of outputs at a time, and swept. A long
// window is swept without its middle, whose state comes from a tree of the tile's totals.

#include "cpu/pair/panel.h"

#include <algorithm>

#include "core/pair/tree.h"
#include "core/window/geometry.h"
#include "cpu/base/runtime.h"
#include "cpu/base/staging.h"

namespace evox_ops::cpu {
namespace {

// The most rows on either side of a sweep's middle. It bounds what a pivot can cost.
constexpr int64_t kMaxSide = 256;
// A tree then takes about 8 bytes for each row, even if it has only one column.
constexpr int64_t kLeafRows = 128;
// A batch's buffers stay in the L2 cache.
constexpr int64_t kBatchElements = 16384;
// A batch stages one window more than it moves on, which this many repay.
constexpr int64_t kMinBatchWindows = 3;
// Narrow tiles share long windows among more threads, and wide ones read longer stretches of a row.
constexpr int64_t kLongTileColumns = 16;
constexpr int64_t kMinTileColumns = 32;
constexpr int64_t kMaxTileColumns = 200;

struct PanelPlan {
  bool is_long;
  int64_t side;
  int64_t width = kLongTileColumns;
  int64_t run;
  int64_t batch;  // the outputs of a task

  explicit PanelPlan(const Panel& panel)
      : is_long(std::min(panel.axis.window, panel.axis.size) > kMaxSide),
        side(std::min({panel.axis.window, panel.axis.size, kMaxSide})),
        run(ceil_div(std::min(panel.axis.window, kMaxSide), panel.axis.stride)),
        batch(panel.axis.out_size) {
    if (is_long) {
      return;
    }
    const int64_t least_rows = kMinBatchWindows * std::max<int64_t>(side, 1);
    const int64_t widest = panel.columns.steps.x == 1 ? kMaxTileColumns : kMinTileColumns;
    width = std::clamp(kBatchElements / least_rows / 8 * 8, kMinTileColumns, widest);
    const int64_t rows = std::max(kBatchElements / width, least_rows);
    batch = run * std::max<int64_t>(rows / panel.axis.stride / run, 1);
  }
};

// Rows [begin, end) of a tile.
struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;
};

// One operand's rows, as float64.
class StagedOperand {
 public:
  StagedOperand(const Input& input, int64_t PairOffsets::* member)
      : input_(&input), member_(member), reader_(input.dtype, DType::kFloat64) {}

  const double* read(const Panel& tile, std::array<RowRange, 2> ranges, int64_t slack) {
    const int64_t width = tile.columns.count;
    const int64_t rows = ranges[0].end - ranges[0].begin + ranges[1].end - ranges[1].begin;
    auto* const staged = memory_.reserve<double>(rows * width + slack);
    double* next = staged;
    for (const auto [begin, end] : ranges) {
      if (begin < end) {
        const int64_t offset = tile.start.*member_ + begin * tile.along.*member_;
        reader_.read_into(reinterpret_cast<std::byte*>(next),
                          input_->data + offset * size_of(input_->dtype),
                          {tile.along.*member_, tile.columns.steps.*member_}, {end - begin, width});
        next += (end - begin) * width;
      }
    }
    std::fill_n(next, slack, kNan<double>);
    return staged;
  }

 private:
  const Input* input_;
  int64_t PairOffsets::* member_;
  BlockReader reader_;
  Scratch memory_;
};

// Computes the tiles of one thread.
class PanelRunner {
 public:
  PanelRunner(const PairCall& call, const PairLoops& loops, const PanelPlan& plan)
      : call_(&call),
        loops_(&loops),
        plan_(&plan),
        x_(call.x, &PairOffsets::x),
        y_(call.y, &PairOffsets::y),
        writer_(DType::kFloat64, call.out.dtype),
        copy_(EVOX_LOOP(copy_loop)(size_of(call.out.dtype))) {}

  // Every window also holds `shared`, the states of the rows that are `skipped`.
  void sweep(const Panel& tile, RowRange skipped = {}, const std::byte* shared = nullptr) {
    WindowAxis axis = tile.axis;
    const PairRows rows = read(tile, {0, skipped.begin}, {skipped.end, axis.size});
    axis.size -= skipped.end - skipped.begin;
    axis.window -= skipped.end - skipped.begin;
    const int64_t pitch = vectors_of(tile) * loops_->lanes;
    auto* const results = results_.reserve<double>(axis.out_size * pitch);
    std::byte* const suffixes = suffixes_.reserve((plan_->side + 1) * loops_->state_bytes);
    const auto upcoming = [&](const auto& tensor, int64_t PairOffsets::* member, int64_t rows_on,
                              int64_t stride) {
      const auto bytes = static_cast<uintptr_t>(size_of(tensor.dtype));
      const uintptr_t row_bytes = bytes * tile.along.*member;
      return Upcoming{tensor.data, bytes * tile.start.*member + row_bytes * rows_on,
                      row_bytes * stride, bytes * tile.columns.steps.*member};
    };
    loops_->sweep({rows,
                   axis.line(0),
                   plan_->run,
                   shared,
                   suffixes,
                   results,
                   pitch,
                   {upcoming(call_->x, &PairOffsets::x, tile.axis.size, axis.stride),
                    upcoming(call_->y, &PairOffsets::y, tile.axis.size, axis.stride),
                    upcoming(call_->out, &PairOffsets::out, 0, 1)}},
                  call_->rule);
    write(tile, reinterpret_cast<const std::byte*>(results), pitch);
  }

  void sweep_long(const Panel& tile) {
    const TotalsTree<kLeafRows> tree(tile.axis);
    const int64_t vectors = vectors_of(tile);
    const int64_t node_bytes = vectors * loops_->state_bytes;
    std::byte* const shared = nodes_.reserve((1 + tree.most_nodes()) * node_bytes);
    const auto node = [&](int64_t number) { return shared + (1 + number) * node_bytes; };
    const auto absorb = [&](std::byte* states, int64_t begin, int64_t end) {
      loops_->absorb(states, read(tile, {begin, end}, {}), end - begin);
    };
    for (int64_t leaf = 0; leaf < tree.leaves().count; ++leaf) {
      loops_->clear(node(leaf), vectors);
      absorb(node(leaf), leaf * kLeafRows, (leaf + 1) * kLeafRows);
    }
    tree.for_each_level([&](TreeLevel level, TreeLevel below) {
      for (int64_t i = 0; i < level.count; ++i) {
        const int64_t child = below.first + 2 * i;
        loops_->merge(node(level.first + i), node(child), node(child + 1), vectors);
      }
    });

    const WindowLine line = tile.axis.line(0);
    for (int64_t first = 0; first < line.output_count; first += plan_->run) {
      const int64_t begin = line.begin(first);
      const int64_t end = line.end(first);
      const int64_t middle = std::min(begin + kMaxSide, end);
      loops_->clear(shared, vectors);
      tree.cover(
          middle, end,
          [&](int64_t number) { loops_->merge(shared, shared, node(number), vectors); },
          [&](int64_t low, int64_t high) { absorb(shared, low, high); });
      sweep(tile.slice(first, std::min(plan_->run, line.output_count - first)),
            {middle - begin, end - begin}, shared);
    }
  }

 private:
  int64_t vectors_of(const Panel& tile) const {
    return ceil_div(tile.columns.count, loops_->lanes);
  }

  PairRows read(const Panel& tile, RowRange first, RowRange second) {
    return {x_.read(tile, {first, second}, loops_->lanes),
            y_.read(tile, {first, second}, loops_->lanes), tile.columns.count};
  }

  void write(const Panel& tile, const std::byte* results, int64_t pitch) {
    const int64_t size = size_of(call_->out.dtype);
    std::byte* const out = call_->out.data + tile.start.out * size;
    const auto [rows, columns] = Extent{tile.axis.out_size, tile.columns.count};
    if (tile.columns.steps.out == 1 && columns >= kMinTileColumns) {
      for (int64_t row = 0; row < rows; ++row) {
        writer_.read_into(out + row * tile.along.out * size,
                          results + row * pitch * int64_t{sizeof(double)}, {0, 1}, {1, columns});
      }
    } else {
      copy_(out, {tile.columns.steps.out, tile.along.out},
            writer_.read(results, {pitch, 1}, {rows, columns}), {1, columns}, {columns, rows});
    }
  }

  const PairCall* call_;
  const PairLoops* loops_;
  const PanelPlan* plan_;
  StagedOperand x_;
  StagedOperand y_;
  BlockReader writer_;
  CopyLoop copy_;
  Scratch suffixes_;
  Scratch results_;
  Scratch nodes_;
};

Panel tile_of(Panel panel, int64_t width, int64_t number) {
  const int64_t tiles = ceil_div(panel.columns.count, width);
  const int64_t column = number % tiles * width;
  panel.start = panel.start.plus(panel.columns.steps, column, column);
  panel.columns.count = std::min(width, panel.columns.count - column);
  number /= tiles;
  for (const auto& [count, steps] : panel.sheets) {
    panel.start = panel.start.plus(steps, number % count, number % count);
    number /= count;
  }
  return panel;
}

}  // namespace

void fold_panel(const PairCall& call, const PairLoops& loops, const Panel& panel) {
  const PanelPlan plan(panel);
  const int64_t outputs = panel.axis.out_size;
  const int64_t batches = ceil_div(outputs, plan.batch);
  const int64_t tiles =
      ceil_div(panel.columns.count, plan.width) * panel.sheets[0].count * panel.sheets[1].count;
  const int64_t task_elements =
      ceil_div(panel.axis.size + outputs, batches) * std::min(plan.width, panel.columns.count);
  parallel_for(tiles * batches, ceil_div(kGrainElements, task_elements),
               [&](int64_t begin, int64_t end) {
                 PanelRunner runner(call, loops, plan);
                 for (int64_t task = begin; task < end; ++task) {
                   const Panel tile = tile_of(panel, plan.width, task / batches);
                   const int64_t first = task % batches * plan.batch;
                   if (plan.is_long) {
                     runner.sweep_long(tile);
                   } else {
                     runner.sweep(tile.slice(first, std::min(plan.batch, outputs - first)));
                   }
                 }
               });
}

}  // namespace evox_ops::cpu
