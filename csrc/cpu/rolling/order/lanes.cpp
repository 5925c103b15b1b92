// Order statistics of short windows, with a line in each lane.
//
// Windows slide along the first axis, which is cut into segments. A *line* is a segment at one
// output of every other axis. What those axes add to a window, its *slab*, is copied into rows that
// follow one another, so that the loops see windows along one dim.

#include <algorithm>
#include <vector>

#include "core/rolling/order.h"
#include "cpu/base/staging.h"
#include "cpu/rolling/order/loops.h"
#include "cpu/rolling/order/order.h"

namespace evox_ops::cpu {
namespace {

// Each segment fills a window anew, so it should be several windows long.
constexpr int64_t kWindowsPerSegment = 8;
// Fewer rows do not repay finding a line. More are needed where each line is a stream of its own.
constexpr int64_t kMinRows = 96;
constexpr int64_t kMinRowsAlongMemory = 1024;
// A tile and its results stay in the second cache.
constexpr int64_t kTileBytes = int64_t{1} << 17;
// Not a power of two, whose rows would share a few sets of the cache.
constexpr int64_t kMaxTileVectors = 25;

constexpr size_t kSlidingAxis = 1;

// The rows [begin, end) of a line that are no padding, and the offset of the first.
struct Column {
  int64_t offset = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

// Lines that have the same rows, and lie `step` apart.
struct Run : Column {
  int64_t lane = 0;
  int64_t count = 0;
  int64_t step = 1;
};

struct LanePlan {
  SteppedAxes axes;
  SteppedAxis along;
  int64_t slab = 1;
  int64_t outputs{};  // of a segment
  int64_t rows{};     // of the input that a segment reads
  int64_t lines = 1;
  int64_t width{};  // the lines of a tile

  LanePlan(const WindowForm& form, int64_t lanes, int64_t element_size)
      : axes(stepped_axes(form)), along(axes[kSlidingAxis]) {
    for (size_t i = 0; i < axes.size(); ++i) {
      slab *= i == kSlidingAxis ? 1 : axes[i].window;
      lines *= i == kSlidingAxis ? 1 : axes[i].out_size;
    }
    const bool is_along_memory = along.step < lanes;
    const int64_t wanted_rows = std::max(kWindowsPerSegment * along.window,
                                         (is_along_memory ? kMinRowsAlongMemory : kMinRows) / slab);
    const int64_t segments = std::max(ceil_div(along.out_size, ceil_div(wanted_rows, along.stride)),
                                      ceil_div(lanes, lines));
    outputs = ceil_div(along.out_size, segments);
    rows = (outputs - 1) * along.stride + along.window;
    lines *= ceil_div(along.out_size, outputs);
    const int64_t vectors =
        std::min({kTileBytes / (rows * slab * lanes * element_size), ceil_div(lines, lanes),
                  is_along_memory ? 1 : kMaxTileVectors});
    width = lanes * std::max<int64_t>(vectors, 1);
  }

  // The elements at one position of a line's slab.
  Column source(int64_t line, int64_t position) const {
    int64_t offset = 0;
    bool is_padding = false;
    const int64_t first_output = locate(line, [&](const SteppedAxis& axis, int64_t output) {
      const int64_t element = output * axis.stride - axis.low + position % axis.window;
      position /= axis.window;
      is_padding |= element < 0 || element >= axis.size;
      offset += is_padding ? 0 : element * axis.step;
    });
    const int64_t start = first_output * along.stride - along.low;
    const int64_t begin = std::clamp<int64_t>(-start, 0, rows);
    const int64_t end = std::clamp<int64_t>(along.size - start, 0, rows);
    return is_padding || begin >= end ? Column{}
                                      : Column{offset + (start + begin) * along.step, begin, end};
  }

  Column target(int64_t line) const {
    int64_t offset = 0;
    const int64_t first = locate(
        line, [&](const SteppedAxis& axis, int64_t output) { offset += output * axis.out_step; });
    return {offset + first * along.out_step, 0, std::min(outputs, along.out_size - first)};
  }

  // Joins the columns of `count` lines into as few runs as it can.
  template <class ColumnOf, class Body>
  void for_each_run(int64_t first,
                    int64_t count,
                    const ColumnOf& column_of,
                    const Body& body) const {
    const int64_t inner = axes.back().size;
    Run run;
    for (int64_t lane = 0; lane < count;) {
      const Column next = column_of(first + lane);
      const int64_t distance = next.offset - run.offset;
      if (run.count == 1 && inner == 1 && distance > 0) {
        run.step = distance;
      }
      if (next.begin != run.begin || next.end != run.end || distance != run.count * run.step) {
        if (run.count > 0) {
          body(run);
        }
        run = {next, lane};
      }
      const int64_t adjacent = std::min(inner - (first + lane) % inner, count - lane);
      run.count += adjacent;
      lane += adjacent;
    }
    body(run);
  }

 private:
  // Visits the line's output on each other axis, from the last, and returns its segment's first.
  template <class Visitor>
  int64_t locate(int64_t line, const Visitor& visitor) const {
    for (size_t i = axes.size(); i-- > 0;) {
      if (i != kSlidingAxis && (axes[i].size > 1 || !axes[i].is_identity())) {
        visitor(axes[i], line % axes[i].out_size);
        line /= axes[i].out_size;
      }
    }
    return line * outputs;
  }
};

// One number for each output of a tile, and their way to a tensor.
class TileResults {
 public:
  TileResults(const LanePlan& plan, DType dtype, void* target, DType target_dtype)
      : plan_(&plan),
        size_(size_of(dtype)),
        target_(static_cast<std::byte*>(target)),
        target_size_(size_of(target_dtype)),
        numbers_(plan.outputs * plan.width * size_),
        converter_(dtype, target_dtype),
        copy_(EVOX_LOOP(copy_loop)(target_size_)) {}

  std::byte* at(int64_t lane) const {
    return numbers_.data() + lane * size_;
  }

  void write(int64_t first, int64_t count) {
    const int64_t width = plan_->width;
    const int64_t row_step = plan_->along.out_step;
    const std::byte* converted = converter_.read(at(0), {width, 1}, {plan_->outputs, width});
    plan_->for_each_run(
        first, count, [&](int64_t line) { return plan_->target(line); },
        [&](const Run& run) {
          std::byte* target = target_ + run.offset * target_size_;
          const std::byte* source = converted + run.lane * target_size_;
          row_step == 1
              ? copy_(target, {run.step, 1}, source, {1, width}, {run.count, run.end})
              : copy_(target, {row_step, run.step}, source, {width, 1}, {run.end, run.count});
        });
  }

 private:
  const LanePlan* plan_;
  int64_t size_;
  std::byte* target_;
  int64_t target_size_;
  Scratch numbers_;
  BlockReader converter_;
  CopyLoop copy_;
};

// The elements of a tile, and for picks their offsets.
class TileRows {
 public:
  TileRows(const RollingCall& call, const LanePlan& plan, DType accumulator)
      : call_(&call),
        plan_(&plan),
        size_(size_of(accumulator)),
        bytes_(plan.rows * plan.slab * plan.width * size_),
        rows_(bytes_ * (call.order_picks.are_wanted() ? 2 : 1)),
        reader_(call.input.dtype, accumulator),
        copy_(EVOX_LOOP(copy_loop)(size_)) {}

  std::byte* rows(int64_t lane) const {
    return rows_.data() + lane * size_;
  }
  std::byte* offsets(int64_t lane) const {
    return rows(lane) + bytes_;
  }

  void read(int64_t first, int64_t count) {
    for (int64_t position = 0; position < plan_->slab; ++position) {
      plan_->for_each_run(
          first, count, [&](int64_t line) { return plan_->source(line, position); },
          [&](const Run& run) { read(run, position); });
      if (count < plan_->width) {
        read({{}, count, plan_->width - count}, position);
      }
    }
  }

 private:
  void read(const Run& run, int64_t position) {
    const int64_t pitch = plan_->slab * plan_->width;
    const int64_t lane = position * plan_->width + run.lane;
    const auto copy_rows = [&](int64_t begin, int64_t end, const void* source, Steps steps) {
      if (begin < end) {
        copy_(rows(begin * pitch + lane), {pitch, 1}, source, steps, {end - begin, run.count});
      }
    };
    const void* nan = size_ == 4 ? static_cast<const void*>(&kNan<float>) : &kNan<double>;
    copy_rows(0, run.begin, nan, {0, 0});
    copy_rows(run.end, plan_->rows, nan, {0, 0});
    const std::byte* source = call_->input.data + run.offset * size_of(call_->input.dtype);
    Steps steps{plan_->along.step, run.step};
    if (call_->order_picks.are_wanted()) {
      (size_ == 4 ? number<int32_t> : number<int64_t>)(offsets(lane), pitch, run, steps);
    }
    if (reader_.converts() && run.begin < run.end) {
      source = reader_.read(source, steps, {run.end - run.begin, run.count});
      steps = {run.count, 1};
    }
    copy_rows(run.begin, run.end, source, steps);
  }

  // No pick is of padding, which keeps whatever it had.
  template <class Offset>
  static void number(std::byte* target, int64_t pitch, Run run, Steps steps) {
    const auto step = static_cast<Offset>(steps.column);
    for (int64_t row = run.begin; row < run.end; ++row) {
      Offset* offsets = reinterpret_cast<Offset*>(target) + row * pitch;
      auto offset = static_cast<Offset>(run.offset + (row - run.begin) * steps.row);
      for (int64_t lane = 0; lane < run.count; ++lane, offset = wrapping_add(offset, step)) {
        offsets[lane] = offset;
      }
    }
  }

  const RollingCall* call_;
  const LanePlan* plan_;
  int64_t size_;
  int64_t bytes_;
  Scratch rows_;
  BlockReader reader_;
  CopyLoop copy_;
};

std::vector<QuantilePlace> places_by_count(const Rolling& rolling, int64_t window) {
  std::vector<QuantilePlace> places(window + 1, {0, kNan<double>});
  for (int64_t count = rolling.least_count(); count <= window; ++count) {
    places[count] = place_of_quantile(rolling.q, count);
  }
  return places;
}

}  // namespace

void slide_in_lanes(const RollingCall& call, DType accumulator) {
  const bool has_picks = call.order_picks.are_wanted();
  const OrderLoop loop = EVOX_LOOP(order_loop)(call.rolling.statistic, accumulator, has_picks);
  const LanePlan plan(call.form, loop.lanes, size_of(accumulator));
  const int64_t window = plan.along.window * plan.slab;
  const int64_t stride = plan.outputs > 1 ? plan.along.stride * plan.slab : window;
  const auto places =
      places_by_count(call.rolling, is_quantile(call.rolling.statistic) ? window : 0);
  const int64_t grain = ceil_div(kGrainElements, plan.rows * plan.slab * plan.width);
  parallel_for(ceil_div(plan.lines, plan.width), grain, [&](int64_t begin, int64_t end) {
    TileRows tile(call, plan, accumulator);
    std::vector<TileResults> results;
    results.emplace_back(plan, accumulator, call.out.data, call.out.dtype);
    if (has_picks) {
      const DType offset = accumulator == DType::kFloat32 ? DType::kInt32 : DType::kInt64;
      results.emplace_back(plan, offset, call.order_picks.lower, DType::kInt64);
      results.emplace_back(plan, offset, call.order_picks.upper, DType::kInt64);
    }
    const int64_t sorted_bytes = std::ssize(places) * loop.lanes * size_of(accumulator);
    const Scratch sorted(2 * sorted_bytes);
    for (int64_t first = begin * plan.width; first < end * plan.width; first += plan.width) {
      const int64_t count = std::min(plan.width, plan.lines - first);
      tile.read(first, count);
      for (int64_t lane = 0; lane < count; lane += loop.lanes) {
        LaneWindows windows{
            tile.rows(lane), results[0].at(lane),        plan.width,    window,       stride,
            plan.outputs,    call.rolling.least_count(), places.data(), sorted.data()};
        if (has_picks) {
          windows.picks = {tile.offsets(lane), sorted.data() + sorted_bytes, results[1].at(lane),
                           results[2].at(lane)};
        }
        loop.slide(windows);
      }
      for (TileResults& each : results) {
        each.write(first, count);
      }
    }
  });
}

}  // namespace evox_ops::cpu
