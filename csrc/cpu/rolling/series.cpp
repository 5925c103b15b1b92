#include "cpu/rolling/series.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/base/runtime.h"
#include "cpu/base/staging.h"

namespace evox_ops::cpu {
namespace {

// Some consecutive places, and some of their columns.
struct Region {
  int64_t first;
  int64_t count;
  int64_t column;
  int64_t width;
};

// Computes the tiles of one thread.
class SeriesRunner {
 public:
  // `chunk_states` has a state for each column of each chunk, if the plan has gaps.
  SeriesRunner(const RollingCall& call, const SeriesPlan& plan, States chunk_states)
      : call_(&call),
        plan_(&plan),
        axis_(plan.pass.axis),
        inner_(plan.pass.inner),
        bytes_(plan.format.element_size),
        chunk_states_(chunk_states),
        reader_(call.input.dtype, plan.accumulator),
        writer_(plan.accumulator, call.out.data != nullptr ? call.out.dtype : plan.accumulator) {}

  void find_totals(int64_t tile) {
    const Region region = region_of(tile);
    plan_->loops.total(states_of(region), read_chunks(region, 0, 0), call_->rolling);
  }

  void find_windows(int64_t tile) {
    const Region region = region_of(tile);
    ChunkWindows windows{};
    windows.window = axis_.window;
    if (plan_->has_gaps()) {
      windows.lead = axis_.window % plan_->chunk;
      windows.gaps = states_of(region);
      Region tails = region;
      tails.first += axis_.window - windows.lead;
      windows.heads = read_chunks(region, 0, 0);
      windows.tails = read_chunks(tails, windows.lead, 1).rows;
    } else {
      windows.heads = read_chunks(region, axis_.window, 0);
      windows.tails = windows.heads.rows + axis_.window * windows.heads.pitch * bytes_;
    }
    windows.suffixes = suffixes_.reserve(plan_->chunk * plan_->format.fields * vector_bytes());

    const int64_t result_bytes = region.count * region.width * bytes_;
    std::byte* const in_output = place_in_output(region);
    std::byte* const results = in_output != nullptr ? in_output : results_.reserve(result_bytes);
    if (plan_->is_direct) {
      plan_->loops.fold_directly(results, windows.heads.rows, inner_,
                                 {axis_.window, region.count * inner_}, call_->rolling);
    } else if (plan_->lanes == 1) {
      windows.results = results;
      windows.result_pitch = in_output != nullptr ? inner_ : region.width;
      windows.upcoming[0] = windows.upcoming[1] = results;
      plan_->loops.sweep(windows, call_->rolling);
    } else {
      windows.results = result_lanes_.reserve(result_bytes);
      windows.result_pitch = windows.heads.width;
      windows.upcoming[0] = upcoming_;
      windows.upcoming[1] = results;
      plan_->loops.sweep(windows, call_->rolling);
      const int64_t length = plan_->places_per_lane() * inner_;
      plan_->loops.lanes_to_rows(results, length, windows.results, length);
    }
    if (in_output == nullptr) {
      write(region, results);
    }
  }

 private:
  int64_t vector_bytes() const {
    return plan_->loops.states.passes.vector_bytes;
  }

  Region region_of(int64_t tile) const {
    const int64_t width = inner_ / plan_->column_tiles;
    const int64_t wider = inner_ % plan_->column_tiles;
    const int64_t across = tile % plan_->column_tiles;
    return {tile / plan_->column_tiles * plan_->places_per_tile(), plan_->places_per_tile(),
            across * width + std::min(across, wider), width + (across < wider ? 1 : 0)};
  }

  // They lie as [chunk, column], or as [column, chunk] if the lanes are chunks.
  ChunkStates states_of(const Region& region) const {
    const int64_t chunk = region.first / plan_->chunk;
    if (plan_->lanes == 1) {
      return {chunk_states_.plus_bytes((chunk * inner_ + region.column) * bytes_), 1};
    }
    return {chunk_states_.plus_bytes(chunk * bytes_), plan_->place_tiles()};
  }

  // With `extra` more rows after each lane's own.
  Chunks read_chunks(Region region, int64_t extra, size_t buffer) {
    region.count += extra;
    Chunks chunks{read(region, staged_.at(buffer)),
                  region.width,
                  region.width,
                  plan_->chunk,
                  plan_->chunks_per_lane,
                  region.first - axis_.low,
                  0};
    if (plan_->lanes > 1) {
      chunks.lane_step = plan_->places_per_lane();
      const int64_t length = (chunks.lane_step + extra) * inner_;
      std::byte* lanes = lanes_.at(buffer).reserve(length * vector_bytes());
      plan_->loops.rows_to_lanes(lanes, chunks.rows, chunks.lane_step * inner_, length);
      upcoming_ = chunks.rows + region.count * inner_ * bytes_;
      chunks.rows = lanes;
      chunks.pitch = chunks.width = inner_ * plan_->lanes;
    }
    return chunks;
  }

  // The region in dense rows, with NaN as padding.
  const std::byte* read(const Region& region, Scratch& scratch) {
    const int64_t row_bytes = region.width * bytes_;
    const auto [first, end] = std::pair(region.first, region.first + region.count);
    const int64_t lines = std::min(ceil_div(end, plan_->span), plan_->pass.outer);
    std::byte* rows = scratch.reserve(region.count * row_bytes);
    int64_t filled = 0;
    const auto pad_until = [&](int64_t row) {
      memset(rows + filled * row_bytes, 0xff, (row - filled) * row_bytes);
    };
    for (int64_t line = first / plan_->span; line < lines; ++line) {
      const int64_t start = line * plan_->span;
      const int64_t begin = std::max({first, start, start + axis_.low});
      const int64_t count =
          std::min({end, start + plan_->span, start + axis_.low + axis_.size}) - begin;
      if (count <= 0) {
        continue;
      }
      const int64_t offset = (line * axis_.size + begin - start - axis_.low) * inner_;
      const std::byte* source =
          call_->input.data + (offset + region.column) * size_of(call_->input.dtype);
      if (count == region.count && region.width == inner_ && !reader_.converts()) {
        return source;
      }
      pad_until(begin - first);
      reader_.read_into(rows + (begin - first) * row_bytes, source, {inner_, 1},
                        {count, region.width});
      filled = begin - first + count;
    }
    pad_until(region.count);
    return rows;
  }

  // Where the region's results lie in the output just as they are, if they do.
  std::byte* place_in_output(const Region& region) const {
    const int64_t output = region.first % plan_->span;
    if (call_->out.data == nullptr || writer_.converts() || axis_.stride != 1 ||
        output + region.count > axis_.out_size) {
      return nullptr;
    }
    const int64_t row = region.first / plan_->span * axis_.out_size + output;
    return call_->out.data + (row * inner_ + region.column) * bytes_;
  }

  // Keeps the windows that are wanted, of one for each place.
  void write(const Region& region, const std::byte* results) {
    const int64_t end = region.first + region.count;
    const int64_t lines = std::min(ceil_div(end, plan_->span), plan_->pass.outer);
    for (int64_t line = region.first / plan_->span; line < lines; ++line) {
      const int64_t start = line * plan_->span;
      const int64_t first = ceil_div(std::max<int64_t>(region.first - start, 0), axis_.stride);
      const int64_t count = std::min(ceil_div(end - start, axis_.stride), axis_.out_size) - first;
      if (count > 0) {
        const int64_t row = start + first * axis_.stride - region.first;
        write_rows(line, (line * axis_.out_size + first) * inner_ + region.column,
                   results + row * region.width * bytes_, {count, region.width});
      }
    }
  }

  void write_rows(int64_t line, int64_t offset, const std::byte* source, Extent extent) {
    const int64_t pitch = axis_.stride * extent.columns;
    if (call_->out.data == nullptr) {
      const Renumbering renumbering = renumbering_of(line, offset % inner_);
      if (pitch == inner_ && extent.columns == inner_ && renumbering.column_step == 0) {
        extent = {1, extent.rows * inner_};
      }
      plan_->loops.write_integers(reinterpret_cast<int64_t*>(call_->picks.data) + offset, inner_,
                                  {{source}, pitch}, extent, renumbering);
      return;
    }
    const int64_t size = size_of(call_->out.dtype);
    const int64_t rows_at_once = extent.columns == inner_ ? extent.rows : 1;
    for (int64_t row = 0; row < extent.rows; row += rows_at_once) {
      writer_.read_into(call_->out.data + (offset + row * inner_) * size,
                        source + row * pitch * bytes_, {pitch, 1}, {rows_at_once, extent.columns});
    }
  }

  // The sweep's indices count through the series.
  Renumbering renumbering_of(int64_t line, int64_t column) const {
    if (call_->rolling.statistic == Statistic::kCount) {
      return {1, 0, 0};
    }
    if (call_->has_indices_along_axis()) {
      return {1, -line * plan_->span, 0};
    }
    return {inner_, line * (axis_.size - plan_->span) * inner_ + column, inner_ > 1 ? 1 : 0};
  }

  const RollingCall* call_;
  const SeriesPlan* plan_;
  WindowAxis axis_;
  int64_t inner_;
  int64_t bytes_;
  States chunk_states_;
  BlockReader reader_;
  BlockReader writer_;
  // For the heads and the tails.
  std::array<Scratch, 2> staged_;
  std::array<Scratch, 2> lanes_;
  Scratch suffixes_;
  Scratch results_;
  Scratch result_lanes_;
  // What follows the elements that were last read.
  const std::byte* upcoming_ = nullptr;
};

void run_series_tiles(const RollingCall& call,
                      const SeriesPlan& plan,
                      States chunk_states,
                      int64_t rows_of_tiles,
                      void (SeriesRunner::*run)(int64_t)) {
  const int64_t tile_elements = plan.places_per_tile() * plan.pass.inner / plan.column_tiles;
  // A thread's scratch memory is that of a few tiles, so it gets at least as many.
  const int64_t grain = std::max<int64_t>(kGrainElements / tile_elements, 4);
  parallel_for(rows_of_tiles * plan.column_tiles, grain, [&](int64_t begin, int64_t end) {
    SeriesRunner runner(call, plan, chunk_states);
    for (int64_t tile = begin; tile < end; ++tile) {
      (runner.*run)(tile);
    }
  });
}

States find_gaps(const RollingCall& call, const SeriesPlan& plan, Scratch& memory) {
  const int64_t chunks = plan.place_tiles() * plan.lanes;
  const int64_t inner = plan.pass.inner;
  PassRunner runner(plan.format, plan.loops.states.scalar_sweep, INT64_MAX);
  Scratch scratch;
  const States totals = runner.reserve(scratch, chunks * inner);
  run_series_tiles(call, plan, totals, plan.place_tiles(), &SeriesRunner::find_totals);
  // A chunk's gap starts with the next chunk.
  const WindowAxis axis{chunks, chunks, plan.pass.axis.window / plan.chunk - 1, 1, -1};
  const States gaps = runner.reserve(memory, chunks * inner);
  runner.run(plan.loops.states.passes, gaps, totals,
             plan.lanes == 1 ? WindowPass{1, axis, inner} : WindowPass{inner, axis, 1});
  return gaps;
}

}  // namespace

void fold_series(const RollingCall& call, const SeriesPlan& plan) {
  Scratch memory;
  const States gaps = plan.has_gaps() ? find_gaps(call, plan, memory) : States{};
  run_series_tiles(call, plan, gaps, plan.window_tiles(), &SeriesRunner::find_windows);
}

}  // namespace evox_ops::cpu
