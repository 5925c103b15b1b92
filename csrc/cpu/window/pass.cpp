#include "cpu/window/pass.h"

#include <algorithm>
#include <bit>

#include "core/window/geometry.h"

namespace evox_ops::cpu {
namespace {

// Up to this many taps per element, folding each window by itself beats sharing partial results.
constexpr int64_t kDirectTaps = 4;
// A tile and its partial results stay close to the L1 cache.
constexpr int64_t kTileBytes = 16384;

// The places from the first window's start to the last one's end.
int64_t span_of(const WindowAxis& axis) {
  return (axis.out_size - 1) * axis.stride + axis.dilated_window();
}

// Whether it pays to store the padding and compute a window at every place.
bool suits_sliding(const WindowAxis& axis) {
  return axis.base_dilation == 1 && axis.stride / 4 <= axis.window &&
         span_of(axis) / 2 <= axis.size + axis.out_size;
}

int64_t places_per_tile(StateFormat format, const WindowPass& pass) {
  return std::max(kTileBytes / format.element_size / pass.inner, 4 * pass.axis.dilated_window());
}

}  // namespace

int64_t sliding_bytes(StateFormat format, const WindowPass& pass) {
  const WindowAxis& axis = pass.axis;
  if (!format.is_narrow(pass.inner) || !suits_sliding(axis)) {
    return 0;
  }
  const int64_t places = std::min(pass.outer * std::max(span_of(axis), axis.size),
                                  places_per_tile(format, pass) * 3 / 2);
  const int64_t doublings = std::countr_zero(static_cast<uint64_t>(64 / format.element_size));
  const int64_t levels = axis.window <= kDirectTaps ? 0 : (format.is_idempotent ? 3 : doublings);
  // The padded input and the unstrided output come on top.
  return format.bytes((levels + 2) * places * pass.inner);
}

PassRunner::PassRunner(StateFormat format, Sweep scalar_sweep, int64_t max_sliding_bytes)
    : format_(format),
      scalar_sweep_(scalar_sweep),
      max_sliding_bytes_(max_sliding_bytes),
      copy_(EVOX_FOR_ACTIVE_ISA(copy_loop)(format.element_size)) {}

States PassRunner::reserve(Scratch& scratch, int64_t count) const {
  const int64_t bytes = ceil_div(count * format_.element_size, 64) * 64;
  return {scratch.reserve(format_.fields * bytes), bytes};
}

void PassRunner::run(const PassLoops& loops,
                     States target,
                     ConstStates source,
                     const WindowPass& pass) {
  loops_ = loops;
  if (const int64_t bytes = sliding_bytes(format_, pass);
      bytes > 0 && bytes <= max_sliding_bytes_) {
    run_along(target, source, pass);
  } else {
    run_across(target, source, pass);
  }
}

// Vectors run across `inner`. This serves any geometry, and needs no scratch memory.
void PassRunner::run_across(States target, ConstStates source, const WindowPass& pass) const {
  const WindowAxis& axis = pass.axis;
  const int64_t inner = pass.inner;
  const int64_t lines = axis.line_count();
  // Only a pass that is alone in its call finds threads free here.
  const int64_t strip =
      std::max(kTileBytes / format_.element_size, kGrainElements / (axis.size + axis.out_size));
  const int64_t strips = std::max<int64_t>(inner / strip, 1);
  const auto run_strip = [&](int64_t number) {
    const int64_t column = number * (inner / strips);
    const int64_t width = number + 1 < strips ? inner / strips : inner - column;
    for (int64_t first_output = 0; first_output < lines; ++first_output) {
      const WindowLine line = axis.line(first_output);
      // A step that is never taken may be too large to multiply.
      const int64_t target_pitch = std::min(line.output_step, axis.out_size) * inner;
      const int64_t source_pitch = std::min(line.element_step, axis.size) * inner;
      for (int64_t outer = 0; outer < pass.outer; ++outer) {
        run_line(
            {at(target, (outer * axis.out_size + first_output) * inner + column), target_pitch},
            {at(source, (outer * axis.size + line.first_element) * inner + column), source_pitch},
            width, line);
      }
    }
  };
  parallel_for(strips, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      run_strip(i);
    }
  });
}

void PassRunner::run_line(TargetRows target,
                          SourceRows source,
                          int64_t width,
                          const WindowLine& line) const {
  const bool has_few_taps = line.reach() <= kDirectTaps || line.window / 2 <= line.stride;
  if (format_.is_narrow(width) || !has_few_taps) {
    sweep_for(width)(target, source, width, line);
    return;
  }
  for (int64_t output = 0; output < line.output_count;) {
    const int64_t begin = line.begin(output);
    const int64_t taps = line.end(output) - begin;
    // Whole windows without holes follow one another evenly, until the elements run out.
    const int64_t rows = taps == line.window && line.spacing == 1
                             ? std::min((line.element_count - begin - taps) / line.stride + 1,
                                        line.output_count - output)
                             : 1;
    loops_.fold({at(target.first, output * target.pitch), target.pitch},
                {at(source.first, begin * source.pitch), rows > 1 ? line.stride * source.pitch : 0},
                {rows, width}, {taps, source.pitch});
    output += rows;
  }
}

// Vectors run along the dim, in tiles of several short rows or part of a long one.
void PassRunner::run_along(States target, ConstStates source, const WindowPass& pass) {
  const WindowAxis& axis = pass.axis;
  const int64_t inner = pass.inner;
  const int64_t places = places_per_tile(format_, pass);
  // A row that is a little too long stays whole.
  const int64_t outputs =
      span_of(axis) <= places + places / 2 ? axis.out_size : ceil_div(places, axis.stride);
  const int64_t rows = outputs < axis.out_size
                           ? 1
                           : std::max<int64_t>(places / std::max(span_of(axis), axis.size), 1);
  for (int64_t row = 0; row < pass.outer; row += rows) {
    for (int64_t first = 0; first < axis.out_size; first += outputs) {
      const int64_t first_element = axis.elements_before(first * axis.stride);
      run_tile({at(target, (row * axis.out_size + first) * inner), axis.out_size * inner},
               {at(source, (row * axis.size + first_element) * inner), axis.size * inner},
               {std::min(rows, pass.outer - row),
                axis.slice(first, std::min(outputs, axis.out_size - first)), inner});
    }
  }
}

// Slides over the tile's rows as if they were one, then keeps the windows that are wanted.
void PassRunner::run_tile(TargetRows target, SourceRows source, const WindowPass& tile) {
  const auto& [rows, axis, inner] = tile;
  const int64_t span = span_of(axis);
  if (axis.size < span) {
    const States padded = reserve(padded_, rows * span * inner);
    const int64_t pitch = span * inner;
    const auto pad = [&](int64_t begin, int64_t end) {
      loops_.fold({at(padded, begin * tile.inner), pitch}, {padded, 0},
                  {tile.outer, (end - begin) * tile.inner}, {0, 0});
    };
    pad(0, axis.low);
    pad(axis.low + axis.size, span);
    copy(at(padded, axis.low * inner), {pitch, 1}, source.first, {source.pitch, 1},
         {rows, axis.size * inner});
    source = {padded, pitch};
  }

  const int64_t count = (rows - 1) * source.pitch + ((axis.out_size - 1) * axis.stride + 1) * inner;
  const Taps window{axis.window, axis.window_dilation * inner};
  if (rows == 1 && axis.stride == 1) {
    slide(target.first, source.first, count, window, 0);
    return;
  }
  const States dense = reserve(dense_, count);
  slide(dense, source.first, count, window, 0);
  if (axis.stride == 1 || inner == 1) {
    copy(target.first, {target.pitch, 1}, dense, {source.pitch, axis.stride},
         {rows, axis.out_size * inner});
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    copy(at(target.first, row * target.pitch), {inner, 1}, at(dense, row * source.pitch),
         {axis.stride * inner, 1}, {axis.out_size, inner});
  }
}

// Folds the window that starts at each of `count` places. A window of a * b taps is one of b taps
// over windows of a, with a times the step. Once the step is a vector wide, it makes rows for a
// sweep.
void PassRunner::slide(
    States target, ConstStates source, int64_t count, Taps window, size_t level) {
  if (window.count <= kDirectTaps) {
    fold_run(target, source, count, window);
    return;
  }
  if (format_.is_idempotent && window.count <= kDirectTaps * kDirectTaps) {
    const int64_t coarse_count = ceil_div(window.count, kDirectTaps);
    const int64_t partial_count = count + (window.count - kDirectTaps) * window.step;
    const States partial = reserve(levels_.at(level), partial_count);
    fold_run(partial, source, partial_count, {kDirectTaps, window.step});
    fold_run(target, partial, count,
             {coarse_count, kDirectTaps * window.step,
              (coarse_count * kDirectTaps - window.count) * window.step});
    return;
  }
  const int64_t widening = ceil_div(loops_.vector_bytes, window.step * format_.element_size);
  if (widening == 1) {
    slide_by_sweep(target, source, count, window);
    return;
  }
  // Where overlap does no harm, the short windows take up the remainder.
  if (format_.is_idempotent && window.count >= 2 * widening) {
    const Taps coarse{window.count / widening, window.step * widening};
    const int64_t short_count = count + (coarse.count - 1) * coarse.step;
    const States shorts = reserve(overlapping_, short_count);
    slide(shorts, source, short_count, {widening + window.count % widening, window.step}, level);
    slide_by_sweep(target, shorts, count, coarse);
    return;
  }
  // Either leaves at most one tap over.
  const int64_t factor = widening > 2 && window.count % 4 <= 1 ? 4 : 2;
  const Taps coarse{window.count / factor, window.step * factor};
  const int64_t partial_count = count + (coarse.count - 1) * coarse.step;
  const States partial = reserve(levels_.at(level), partial_count);
  fold_run(partial, source, partial_count, {factor, window.step});
  slide(target, partial, count, coarse, level + 1);
  if (window.count % factor != 0) {
    loops_.merge(target, at(source, coarse.count * coarse.step), count);
  }
}

void PassRunner::fold_run(States target, ConstStates source, int64_t count, Taps taps) {
  auto& memory = upcoming_[upcoming_[0].empty() ? 1 : 0];
  if (!memory.empty()) {
    taps.upcoming = memory.data();
    memory = memory.subspan(std::min<size_t>(count * format_.element_size, memory.size()));
  }
  loops_.fold({target, 0}, {source, 0}, {1, count}, taps);
}

void PassRunner::slide_by_sweep(States target,
                                ConstStates source,
                                int64_t count,
                                Taps window) const {
  const auto sweep = [&](int64_t first_column, int64_t end_column, int64_t rows) {
    const WindowAxis axis{rows + window.count - 1, rows, window.count};
    sweep_for(end_column - first_column)({at(target, first_column), window.step},
                                         {at(source, first_column), window.step},
                                         end_column - first_column, axis.line(0));
  };
  const int64_t rows = count / window.step;
  if (rows == 0 || count % window.step == 0) {
    sweep(0, std::min(count, window.step), std::max<int64_t>(rows, 1));
    return;
  }
  sweep(0, window.step, rows);
  // A last, whole row overlaps its neighbour.
  sweep(count - window.step, count, 1);
}

void PassRunner::copy(
    States target, Steps to, ConstStates source, Steps from, Extent extent) const {
  for (int field = 0; field < format_.fields; ++field) {
    copy_(target.field(field), to, source.field(field), from, extent);
  }
}

}  // namespace evox_ops::cpu
