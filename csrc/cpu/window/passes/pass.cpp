#include "cpu/window/passes/pass.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/window/geometry.h"

namespace evox_ops::cpu {
namespace {

// Up to this many taps, windows of windows beat a sweep, if they may overlap.
constexpr int64_t kMaxOverlappedTaps = 96;
// Lines of up to this many windows do not repay a call each, so a call folds one window of them
// all.
constexpr int64_t kMaxShortLine = 4;
// A tile and its partial results stay close to the L1 cache.
constexpr int64_t kTileBytes = 16384;

bool is_dense(const WindowAxis& axis) {
  return axis.stride == 1 && axis.base_dilation == 1;
}

// Whether it pays to store the padding and holes, and compute a window at every place. If dilation
// is wide, it makes rows by itself.
bool suits_sliding(StateFormat format, const WindowPass& pass) {
  const WindowAxis& axis = pass.axis;
  const int64_t row = std::min(axis.window_dilation, axis.out_size) * pass.inner;
  return axis.stride / 4 <= axis.window && axis.span() / 2 <= axis.size + axis.out_size &&
         (!is_dense(axis) || row * format.element_size < 1024);
}

// Whether few windows reach into the padding, and the others fill vectors where they lie.
bool suits_direct_taps(StateFormat format, const WindowPass& pass) {
  const WindowAxis& axis = pass.axis;
  return format.is_narrow(pass.inner) && is_dense(axis) && axis.window <= format.direct_taps() &&
         axis.out_size >= 8 * axis.window && !format.is_narrow(axis.out_size * pass.inner);
}

// The lines from this one on that lie side by side, in the source and the target alike.
int64_t adjoining_lines(const WindowAxis& axis, const WindowLine& line) {
  if (!is_dense(axis)) {
    return 1;
  }
  const int64_t step = axis.window_dilation;
  const int64_t start = line.first_output - axis.low;
  const int64_t last_output = line.first_output + (line.output_count - 1) * step;
  const int64_t last_element = line.first_element + (line.element_count - 1) * step;
  return std::min({step - line.first_output, axis.out_size - last_output,
                   (floor_div(start, step) + 1) * step - start,
                   line.element_count > 0 ? axis.size - last_element : step});
}

int64_t places_per_tile(StateFormat format, const WindowPass& pass) {
  return std::max(kTileBytes / format.element_size / pass.inner, 4 * pass.axis.dilated_window());
}

}  // namespace

int64_t sliding_bytes(StateFormat format, const WindowPass& pass) {
  const WindowAxis& axis = pass.axis;
  if (!format.is_narrow(pass.inner) || suits_direct_taps(format, pass) ||
      !suits_sliding(format, pass)) {
    return 0;
  }
  const int64_t places = std::min(pass.outer * std::max(axis.span(), axis.size),
                                  places_per_tile(format, pass) * 3 / 2);
  const int64_t doublings = std::countr_zero(static_cast<uint64_t>(64 / format.element_size));
  const int64_t levels =
      axis.window <= format.direct_taps() ? 0 : (format.is_idempotent ? 3 : doublings);
  // The padded input and the unstrided output come on top.
  return format.bytes((levels + 2) * places * pass.inner);
}

PassRunner::PassRunner(StateFormat format, Sweep scalar_sweep, int64_t max_sliding_bytes)
    : format_(format),
      scalar_sweep_(scalar_sweep),
      max_sliding_bytes_(max_sliding_bytes),
      copy_(EVOX_LOOP(copy_loop)(format.element_size)) {}

States PassRunner::reserve(Scratch& scratch, int64_t count) const {
  const int64_t bytes = ceil_div(count * format_.element_size, 64) * 64;
  return {scratch.reserve(format_.fields * bytes), bytes};
}

bool PassRunner::run(const PassLoops& loops,
                     States target,
                     ConstStates source,
                     const WindowPass& pass,
                     const std::byte* init) {
  loops_ = loops;
  if (suits_direct_taps(format_, pass)) {
    run_directly(target, source, pass, init);
    return init != nullptr;
  }
  if (const int64_t bytes = sliding_bytes(format_, pass);
      bytes > 0 && bytes <= max_sliding_bytes_) {
    run_along(target, source, pass);
    return false;
  }
  run_across(target, source, pass, init);
  return init != nullptr && has_few_taps(pass);
}

// Whether windows across rows are folded one by one, and not swept.
bool PassRunner::has_few_taps(const WindowPass& pass) const {
  const WindowLine line = pass.axis.line(0);
  const int64_t width = pass.inner * (is_dense(pass.axis) ? pass.axis.line_count() : 1);
  const int64_t taps = ceil_div(line.window, line.spacing);
  const bool keeps_digits = format_.is_idempotent || taps <= kLongestChain;
  return width * format_.element_size >= loops_.vector_bytes &&
         (taps <= format_.direct_taps() || (line.window / 3 <= line.stride && keeps_digits));
}

// Vectors run across `inner`. This serves any geometry, and needs no scratch memory.
void PassRunner::run_across(States target,
                            ConstStates source,
                            const WindowPass& pass,
                            const std::byte* init) {
  const WindowAxis& axis = pass.axis;
  const int64_t inner = pass.inner;
  const int64_t lines = axis.line_count();
  // Only a pass that is alone in its call finds threads free here.
  const int64_t strip =
      std::max(kTileBytes / format_.element_size, kGrainElements / (axis.size + axis.out_size));
  const int64_t strips = std::max<int64_t>(inner / strip, 1);
  const bool is_direct = has_few_taps(pass);
  const auto fold = [&](TargetRows to, SourceRows from, Extent extent, Taps taps) {
    taps.init = init;
    // Strips may run on several threads, and so cannot share out what is to be prefetched.
    strips == 1 ? fold_rows(to, from, extent, taps) : loops_.fold(to, from, extent, taps);
  };
  const auto run_strip = [&](int64_t number) {
    const int64_t column = number * (inner / strips);
    const int64_t width = number + 1 < strips ? inner / strips : inner - column;
    for (int64_t first_output = 0, count = 0; first_output < lines; first_output += count) {
      const WindowLine line = axis.line(first_output);
      count = strips == 1 ? adjoining_lines(axis, line) : 1;
      // A step that is never taken may be too large to multiply.
      const int64_t target_pitch = std::min(line.output_step, axis.out_size) * inner;
      const int64_t source_pitch = std::min(line.element_step, axis.size) * inner;
      const States first_target = at(target, first_output * inner + column);
      const ConstStates first_source = at(source, line.first_element * inner + column);
      const bool is_short = is_direct && line.output_count <= std::min(kMaxShortLine, pass.outer);
      for (int64_t output = 0; is_short && output < line.output_count; ++output) {
        fold({at(first_target, output * target_pitch), axis.out_size * inner},
             {at(first_source, line.begin(output) * source_pitch), axis.size * inner},
             {pass.outer, count * width}, {line.end(output) - line.begin(output), source_pitch});
      }
      for (int64_t outer = 0; !is_short && outer < pass.outer; ++outer) {
        const TargetRows to{at(first_target, outer * axis.out_size * inner), target_pitch};
        const SourceRows from{at(first_source, outer * axis.size * inner), source_pitch};
        is_direct ? fold_line(to, from, count * width, line, fold)
                  : sweep_for(count * width)(to, from, count * width, line);
      }
    }
  };
  parallel_for(strips, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      run_strip(i);
    }
  });
}

// Windows that reach past neither end repeat their pattern of taps, so one call folds many.
template <class Fold>
void PassRunner::fold_line(TargetRows target,
                           SourceRows source,
                           int64_t width,
                           const WindowLine& line,
                           const Fold& fold) const {
  const int64_t common = std::gcd(line.stride, line.spacing);
  const int64_t period = line.spacing / common;
  const int64_t first_inside = ceil_div(line.offset - line.spacing + 1, line.stride);
  const int64_t last_start = line.offset + line.element_count * line.spacing - line.window;
  const int64_t end_inside = std::min(floor_div(last_start, line.stride) + 1, line.output_count);
  for (int64_t output = 0, patterns = 0; output < line.output_count;) {
    const bool is_inside = output >= first_inside && output < end_inside;
    const int64_t rows = is_inside ? ceil_div(end_inside - output, period) : 1;
    const int64_t begin = line.begin(output);
    fold({at(target.first, output * target.pitch), rows > 1 ? period * target.pitch : 0},
         {at(source.first, begin * source.pitch),
          rows > 1 ? line.stride / common * source.pitch : 0},
         {rows, width}, {line.end(output) - begin, source.pitch});
    output = is_inside && ++patterns == period ? end_inside : output + 1;
  }
}

// Vectors run along the dim, through each run of windows that have the same taps on elements.
void PassRunner::run_directly(States target,
                              ConstStates source,
                              const WindowPass& pass,
                              const std::byte* init) {
  const auto& [rows, axis, inner] = pass;
  const int64_t step = axis.window_dilation;
  for (int64_t output = 0, end = 0; output < axis.out_size; output = end) {
    const int64_t start = output - axis.low;
    const int64_t first_tap = std::clamp<int64_t>(ceil_div(-start, step), 0, axis.window);
    const int64_t end_tap = std::clamp<int64_t>(ceil_div(axis.size - start, step), 0, axis.window);
    end = std::min({axis.out_size, first_tap > 0 ? axis.low - (first_tap - 1) * step : INT64_MAX,
                    end_tap > 0 ? axis.low + axis.size - (end_tap - 1) * step : INT64_MAX});
    const int64_t taps = std::max<int64_t>(end_tap - first_tap, 0);
    fold_rows({at(target, output * inner), axis.out_size * inner},
              {at(source, taps > 0 ? (start + first_tap * step) * inner : 0), axis.size * inner},
              {rows, (end - output) * inner},
              {.count = taps, .step = taps > 1 ? step * inner : 0, .init = init});
  }
}

// Vectors run along the dim, in tiles of several short rows or part of a long one.
void PassRunner::run_along(States target, ConstStates source, const WindowPass& pass) {
  const WindowAxis& axis = pass.axis;
  const int64_t inner = pass.inner;
  const int64_t places = places_per_tile(format_, pass);
  // A row that is a little too long stays whole.
  const int64_t outputs =
      axis.span() <= places + places / 2 ? axis.out_size : ceil_div(places, axis.stride);
  // A long row by itself goes straight to the target, where several would need a copy.
  const bool is_alone = outputs < axis.out_size || (axis.stride == 1 && axis.span() > places / 4);
  const int64_t rows =
      is_alone ? 1 : std::max<int64_t>(places / std::max(axis.span(), axis.size), 1);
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
  const int64_t span = axis.span();
  if (axis.size < span) {
    const States padded = reserve(padded_, rows * span * inner);
    const int64_t pitch = span * inner;
    const auto pad = [&](int64_t begin, int64_t end) {
      loops_.fold({at(padded, begin * tile.inner), pitch}, {padded, 0},
                  {tile.outer, (end - begin) * tile.inner}, {0, 0});
    };
    if (axis.base_dilation > 1 || format_.is_narrow(axis.size * inner / 4)) {
      loops_.fold({padded, 0}, {padded, 0}, {1, rows * pitch}, {0, 0});
    } else {
      pad(0, axis.low);
      pad(axis.low + axis.size, span);
    }
    copy_places({at(padded, axis.low * inner), pitch}, axis.base_dilation, source, 1,
                {rows, axis.size}, inner);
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
  copy_places(target, 1, {dense, source.pitch}, axis.stride, {rows, axis.out_size}, inner);
}

// Folds the window that starts at each of `count` places. A window of a * b taps is one of b taps
// over windows of a, with a times the step. Once the step is a vector wide, it makes rows for a
// sweep.
void PassRunner::slide(
    States target, ConstStates source, int64_t count, Taps window, size_t level) {
  if (window.count <= format_.direct_taps()) {
    fold_run(target, source, count, window);
    return;
  }
  const int64_t widening = ceil_div(loops_.vector_bytes, window.step * format_.element_size);
  // The short windows below have up to 2 * widening - 1 taps, and must end here.
  if (format_.is_idempotent && window.count <= std::max(kMaxOverlappedTaps, 2 * widening - 1)) {
    slide_with_overlap(target, source, count, window, level);
    return;
  }
  if (widening == 1) {
    slide_by_sweep(target, source, count, window);
    return;
  }
  // Where overlap does no harm, the short windows take up the remainder.
  if (format_.is_idempotent) {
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

// Windows grow fourfold at each of at most two levels, until a few of them cover the whole.
void PassRunner::slide_with_overlap(
    States target, ConstStates source, int64_t count, Taps window, size_t level) {
  int64_t covered = 1;
  for (; covered <= kRadix && !few_cover(window, covered); covered *= kRadix) {
    const int64_t partial_count = count + (window.count - covered * kRadix) * window.step;
    const States partial = reserve(levels_.at(level++), partial_count);
    fold_run(partial, source, partial_count, {kRadix, covered * window.step});
    source = partial;
  }
  fold_run(target, source, count, covering_taps(window, covered));
}

void PassRunner::fold_rows(TargetRows target, SourceRows source, Extent extent, Taps taps) {
  auto& memory = upcoming_[upcoming_[0].empty() ? 1 : 0];
  if (!memory.empty() && !format_.is_narrow(extent.columns)) {
    const int64_t bytes = extent.rows * extent.columns * format_.element_size;
    taps.upcoming = memory.data();
    memory = memory.subspan(std::min<size_t>(bytes, memory.size()));
  }
  loops_.fold(target, source, extent, taps);
}

void PassRunner::fold_run(States target, ConstStates source, int64_t count, Taps taps) {
  fold_rows({target, 0}, {source, 0}, {1, count}, taps);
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

// Rows of places, which lie so many places apart and have `inner` states each.
void PassRunner::copy_places(TargetRows target,
                             int64_t to_step,
                             SourceRows source,
                             int64_t from_step,
                             Extent extent,
                             int64_t inner) const {
  if (inner == 1 || extent.columns <= 1 || (to_step == 1 && from_step == 1)) {
    copy(target.first, {target.pitch, inner == 1 ? to_step : 1}, source.first,
         {source.pitch, inner == 1 ? from_step : 1}, {extent.rows, extent.columns * inner});
    return;
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    copy(at(target.first, row * target.pitch), {to_step * inner, 1},
         at(source.first, row * source.pitch), {from_step * inner, 1}, {extent.columns, inner});
  }
}

void PassRunner::copy(
    States target, Steps to, ConstStates source, Steps from, Extent extent) const {
  for (int field = 0; field < format_.fields; ++field) {
    copy_(target.field(field), to, source.field(field), from, extent);
  }
}

}  // namespace evox_ops::cpu
