// Stages the blocks of core/rolling/spread_gradient.h. As in series.h, the padded lines follow one
// another as one series of places, and if the columns are few, each lane takes a run of chunks.
// Chunks start at fixed places, so the thread count cannot change a result.

#include "cpu/rolling/spread_gradient.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/pair/gradient.h"
#include "cpu/base/range_watch.h"
#include "cpu/base/runtime.h"
#include "cpu/base/staging.h"
#include "cpu/rolling/loops.h"
#include "cpu/rolling/spread_gradient_loops.h"

namespace evox_ops::cpu {
namespace {

// A step's buffers stay in the L2 cache.
constexpr int64_t kStepElements = 8192;
// A row of fewer bytes would not fill the widest vector.
constexpr int64_t kMinRowBytes = 64;
constexpr int64_t kMaxTileColumns = 400;
// A run starts with one chunk more, which this many repay.
constexpr int64_t kMinRunChunks = 8;
// Sums about a pivot lose a factor of the window at most, which float32 can afford up to this.
constexpr int64_t kMaxFloatWindow = 8;
constexpr int64_t kMinBudgetBytes = int64_t{1} << 22U;

// Where a tensor's rows lie among the places of their line.
struct Placement {
  int64_t first;
  int64_t step;
  int64_t count;

  int64_t last() const {
    return first + (count - 1) * step;
  }
};

DType staged_dtype(const SpreadGradientCall& call) {
  const bool is_wide = call.has_input_of(DType::kFloat64) || call.has_input_of(DType::kInt64) ||
                       call.has_input_of(DType::kInt32);
  return is_wide ? DType::kFloat64 : DType::kFloat32;
}

struct GradientPlan {
  DType staged;
  int64_t bytes;
  StatisticLoops transposes;
  int64_t window;
  Placement elements;
  Placement windows;  // by their first place
  int64_t span;       // the places of a line
  bool is_scalar;     // a column at a time, for a window so long that a vector's would not fit
  int64_t lanes;      // 1 if vectors run across the columns
  int64_t column_tiles;
  int64_t width;  // of the widest tile

  GradientPlan(const SpreadGradientCall& call, bool is_scalar)
      : staged(staged_dtype(call)),
        bytes(size_of(staged)),
        transposes(EVOX_LOOP(statistic_loops)(Statistic::kSum, staged)),
        window(call.pass.axis.window),
        elements{std::max<int64_t>(call.pass.axis.low, 0), 1, call.pass.axis.size},
        windows{std::max<int64_t>(-call.pass.axis.low, 0), call.pass.axis.stride,
                call.pass.axis.out_size},
        span(std::max(elements.last() + 1, windows.last() + window)),
        is_scalar(is_scalar),
        lanes(!is_scalar && call.pass.inner * bytes < kMinRowBytes ? vector_bytes() / bytes : 1),
        column_tiles(is_scalar
                         ? call.pass.inner
                         : std::max<int64_t>(call.pass.inner / std::clamp(kStepElements / window,
                                                                          kMinRowBytes / bytes,
                                                                          kMaxTileColumns),
                                             1)),
        width(ceil_div(call.pass.inner, column_tiles) * lanes) {}

  int64_t vector_bytes() const {
    return is_scalar ? int64_t{sizeof(double)} : transposes.states.passes.vector_bytes;
  }
  int64_t saved_bytes(int operands) const {
    return window * 2 * twins_for(operands) * vector_bytes();
  }
  // For a step of one chunk: the staged copies, the carries, and the saved sums.
  int64_t scratch_bytes(int operands) const {
    const int64_t copies = 3 * operands + (lanes > 1 ? 3 : 1);
    return window * width * (copies * bytes + operands * int64_t{sizeof(double)}) +
           saved_bytes(operands);
  }
};

// A tensor on its way to the loop, or if it is not const, from there.
template <class Byte>
struct Staging {
  Dense<Byte> tensor;
  BlockReader converter;
  Scratch staged;

  Staging(Dense<Byte> tensor, DType dtype)
      : tensor(tensor),
        converter(std::is_const_v<Byte> ? BlockReader(tensor.dtype, dtype)
                                        : BlockReader(dtype, tensor.dtype)) {}

  Byte* at(int64_t offset) const {
    return tensor.data + offset * size_of(tensor.dtype);
  }
};

// Computes some chunks of some columns.
class GradientRunner {
 public:
  GradientRunner(const SpreadGradientCall& call, const GradientPlan& plan, DType accumulator)
      : call_(&call),
        plan_(&plan),
        loop_(EVOX_LOOP(spread_gradient_loop)(
            plan.staged, accumulator, call.operands(), plan.is_scalar)),
        copy_(EVOX_LOOP(copy_loop)(plan.bytes)),
        inputs_{{call.inputs[0], plan.staged}, {call.inputs[1], plan.staged}},
        grad_(call.grad, plan.staged),
        outs_{{call.outs[0], plan.staged}, {call.outs[1], plan.staged}} {}

  bool run(int64_t tile, int64_t first_chunk, int64_t chunk_count) {
    const int64_t window = plan_->window;
    column_ = call_->pass.inner * tile / plan_->column_tiles;
    columns_ = call_->pass.inner * (tile + 1) / plan_->column_tiles - column_;
    const int64_t width = columns_ * plan_->lanes;
    const int64_t per_lane = ceil_div(chunk_count, plan_->lanes);
    // A lane holds at least the 16 bytes that are transposed at a time.
    const int64_t count =
        std::max(std::min(kStepElements / (width * window), per_lane + 1), ceil_div(4, window));
    const int64_t rows = count * window;
    lane_step_ = per_lane * window;

    const int64_t vector_bytes = plan_->vector_bytes();
    const int operands = call_->operands();
    const int64_t carried_bytes =
        ceil_div(width * 8, vector_bytes) * vector_bytes * window * operands;
    SpreadBlocks blocks{.inputs = {},
                        .grad = nullptr,
                        .outs = {},
                        .width = width,
                        .window = window,
                        .count = count,
                        .carried = carried_.reserve(carried_bytes),
                        .saved = saved_.reserve(plan_->saved_bytes(operands))};
    memset(blocks.carried, 0, carried_bytes);
    const int64_t begin = first_chunk * window;
    for (int64_t done = -window; done < lane_step_; done += rows) {
      for (int i = 0; i < operands; ++i) {
        blocks.inputs[i] = read(inputs_[i], plan_->elements, begin + done, rows + window, 0xff);
        blocks.outs[i] = outs_[i].staged.reserve(rows * width * plan_->bytes);
      }
      blocks.grad = read(grad_, plan_->windows, begin + done, rows, 0);
      if (!loop_(blocks, *call_)) {
        return false;
      }
      const int64_t skipped = std::max<int64_t>(-done, 0);
      for (int i = 0; i < operands; ++i) {
        if (call_->outs[i].data == nullptr) {
          continue;
        }
        const std::byte* results = as_rows(blocks.outs[i], rows);
        for (int64_t lane = 0; lane < plan_->lanes; ++lane) {
          const int64_t own = begin + lane * lane_step_;
          write(outs_[i], results + (lane * rows + skipped) * columns_ * plan_->bytes,
                own + done + skipped,
                std::min({own + done + rows, own + lane_step_, begin + chunk_count * window}));
        }
      }
    }
    return true;
  }

 private:
  // Calls `body(row, offset, count)` for each line's rows among some places: the first's number
  // among those, and its offset in its tensor.
  template <class Body>
  void for_each_run(Placement rows, int64_t begin, int64_t end, const Body& body) const {
    const int64_t lines = std::min(ceil_div(end, plan_->span), call_->pass.outer);
    for (int64_t line = std::max<int64_t>(begin, 0) / plan_->span; line < lines; ++line) {
      const int64_t start = line * plan_->span + rows.first;
      const int64_t first = std::max<int64_t>(ceil_div(begin - start, rows.step), 0);
      const int64_t count = std::min(ceil_div(end - start, rows.step), rows.count) - first;
      if (count > 0) {
        const int64_t offset = (line * rows.count + first) * call_->pass.inner + column_;
        body(start + first * rows.step - begin, offset, count);
      }
    }
  }

  // Each lane's `count` places, with the byte `filler` where the tensor has no row.
  const std::byte* read(Staging<const std::byte>& from,
                        Placement placement,
                        int64_t begin,
                        int64_t count,
                        int filler) {
    const int64_t row_bytes = columns_ * plan_->bytes;
    const int64_t bytes = plan_->lanes * count * row_bytes;
    std::byte* const result = from.staged.reserve(bytes);
    std::byte* const rows = plan_->lanes > 1 ? rows_.reserve(bytes) : result;
    memset(rows, filler, bytes);
    for (int64_t lane = 0; lane < plan_->lanes; ++lane, begin += lane_step_) {
      const auto place = [&](int64_t row, int64_t offset, int64_t taken) {
        std::byte* target = rows + (lane * count + row) * row_bytes;
        const std::byte* source = from.at(offset);
        const Steps steps{call_->pass.inner, 1};
        if (placement.step == 1 || taken == 1) {
          from.converter.read_into(target, source, steps, {taken, columns_});
        } else {
          copy_(target, {placement.step * columns_, 1},
                from.converter.read(source, steps, {taken, columns_}), {columns_, 1},
                {taken, columns_});
        }
      };
      for_each_run(placement, begin, begin + count, place);
    }
    if (plan_->lanes > 1) {
      plan_->transposes.rows_to_lanes(result, rows, count * columns_, count * columns_);
    }
    return result;
  }

  const std::byte* as_rows(const std::byte* results, int64_t count) {
    if (plan_->lanes == 1) {
      return results;
    }
    plan_->transposes.lanes_to_rows(rows_.data(), count * columns_, results, count * columns_);
    return rows_.data();
  }

  void write(Staging<std::byte>& to, const std::byte* results, int64_t begin, int64_t end) {
    const int64_t inner = call_->pass.inner;
    for_each_run(plan_->elements, begin, end, [&](int64_t first, int64_t offset, int64_t count) {
      const int64_t rows_at_once = columns_ == inner ? count : 1;
      for (int64_t row = 0; row < count; row += rows_at_once) {
        to.converter.read_into(to.at(offset + row * inner),
                               results + (first + row) * columns_ * plan_->bytes, {columns_, 1},
                               {rows_at_once, columns_});
      }
    });
  }

  const SpreadGradientCall* call_;
  const GradientPlan* plan_;
  SpreadLoop loop_;
  CopyLoop copy_;
  Staging<const std::byte> inputs_[2];
  Staging<const std::byte> grad_;
  Staging<std::byte> outs_[2];
  int64_t column_ = 0;
  int64_t columns_ = 0;
  int64_t lane_step_ = 0;
  Scratch rows_;
  Scratch carried_;
  Scratch saved_;
};

}  // namespace

bool spread_gradient(const SpreadGradientCall& call) {
  const auto& [outer, axis, inner] = call.pass;
  // What is left of the memory that training may take.
  const int64_t input_bytes = outer * axis.size * inner * size_of(call.grad.dtype);
  const int64_t budget =
      std::max(kMinBudgetBytes, call.operands() == 1 ? 5 * input_bytes / 2 : 10 * input_bytes);
  const GradientPlan plan(call, GradientPlan(call, false).scratch_bytes(call.operands()) > budget);
  const int64_t scratch = plan.scratch_bytes(call.operands());
  // A pair's formula would take more memory still.
  if (plan.span / 2 > axis.size + axis.out_size || (scratch > budget && call.operands() == 1)) {
    return false;
  }
  const int64_t chunks = ceil_div(outer * plan.span, plan.window);
  const int64_t total = chunks * plan.column_tiles;
  const int64_t grain = std::max({kGrainElements / 4 * plan.lanes / (plan.width * plan.window),
                                  kMinRunChunks * plan.lanes,
                                  ceil_div(total, std::max<int64_t>(budget / scratch, 1))});
  const auto run_in = [&](DType accumulator) {
    const RangeWatch watch;
    std::atomic<bool> is_trusted = true;
    parallel_for(total, grain, [&](int64_t begin, int64_t end) {
      GradientRunner runner(call, plan, accumulator);
      for (int64_t count = 0; begin < end && is_trusted; begin += count) {
        count = std::min(end - begin, chunks - begin % chunks);
        if (!runner.run(begin / chunks, begin % chunks, count)) {
          is_trusted = false;
        }
      }
    });
    // The sums and squares of float32 always fit float64.
    const bool has_left_range = RangeWatch::take() != 0 && accumulator == plan.staged;
    return is_trusted && !has_left_range;
  };
  const bool suits_float = call.operands() == 1 && plan.staged == DType::kFloat32 &&
                           plan.window <= kMaxFloatWindow && call.rolling.has_float32_correction();
  return (suits_float && run_in(DType::kFloat32)) || run_in(DType::kFloat64);
}

}  // namespace evox_ops::cpu
