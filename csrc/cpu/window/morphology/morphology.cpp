#include "cpu/window/morphology/morphology.h"

#include <algorithm>
#include <functional>

#include "core/window/geometry.h"

namespace evox_ops::cpu {
namespace {

// Shorter rows do not repay their calls, and the passes slide over several as one. A window of few
// taps needs rows twice as long.
constexpr int64_t kMinRowBytes = 512;
// A row is cut into pieces that stay in the first cache.
constexpr int64_t kPieceBytes = 8192;
// Neighbouring pieces share a window, so a wider one is better swept.
constexpr int64_t kMaxWindowBytes = 2048;
// Room on either side of a piece, for its padding or its shared window.
constexpr int64_t kLineMargin = kMaxWindowBytes + 2 * kSmearMargin;
static_assert(kMinRowBytes >= kSmearMargin);

// Whether there is a window at every place, and each holds an element.
bool slides(const WindowAxis& axis) {
  return axis.stride == 1 && axis.base_dilation == 1 && axis.window_dilation == 1 &&
         axis.size > 0 && axis.low < axis.window && axis.out_size <= axis.low + axis.size;
}

bool is_long(const WindowAxis& across, int64_t place_bytes, int64_t bytes) {
  return std::min(across.size, across.out_size) * place_bytes >= bytes;
}

const std::byte* a_piece_after(const std::byte* here, const std::byte* end) {
  return here + std::min(kPieceBytes, end - here);
}

}  // namespace

std::optional<Morphology> Morphology::of(const WindowCall& call, const WindowPlan& plan) {
  const WindowAxes& axes = plan.axes;
  const int dim = axes.size() > 1 && !axes[1].is_identity() ? 1 : 0;
  if ((call.computation != Computation::kMax && call.computation != Computation::kMin) ||
      !plan.reads_in_place || !plan.writes_in_place || plan.positions < axes[0].window ||
      !slides(axes[0]) || !slides(axes[dim]) ||
      !std::all_of(axes.begin() + dim + 1, axes.end(), std::mem_fn(&WindowAxis::is_identity))) {
    return std::nullopt;
  }
  const int64_t inner = dim == 0 ? plan.input_row : plan.input_row / axes[1].size;
  const int64_t place_bytes = plan.format.bytes(inner);
  const bool has_few_taps = axes[dim].window <= plan.format.direct_taps();
  // Along a series, the passes fold few taps where they lie.
  if (inner == 0 || !plan.format.is_narrow(inner) || (dim == 0 && has_few_taps) ||
      axes[dim].window > kMaxWindowBytes / place_bytes ||
      !is_long(axes[dim], place_bytes, has_few_taps ? 2 * kMinRowBytes : kMinRowBytes)) {
    return std::nullopt;
  }
  Morphology morphology(call, plan, dim, inner);
  return morphology.smear_ != nullptr ? std::optional(std::move(morphology)) : std::nullopt;
}

Morphology::Morphology(const WindowCall& call,
                       const WindowPlan& plan,
                       size_t across_dim,
                       int64_t inner)
    : plan_(&plan),
      input_end_(call.input.data + plan.format.bytes(call.input_count())),
      output_end_(call.out.data + plan.format.bytes(call.output_count())),
      is_series_(across_dim == 0),
      inner_(inner),
      width_(plan.format.element_size) {
  const Taps window{plan.axes[across_dim].window, inner};
  while (inner == 1 && reach_ < kMaxSmearReach && reach_ * kRadix <= window.count) {
    reach_ *= kRadix;
  }
  const auto find_loop = EVOX_LOOP(smear_loop);
  combine_ = find_loop(call.computation == Computation::kMax, plan.accumulator, 1);
  smear_ = find_loop(call.computation == Computation::kMax, plan.accumulator, reach_);
  int64_t covered = reach_;
  for (; !few_cover(window, covered); covered *= kRadix) {
    steps_.push_back({kRadix, covered * inner});
  }
  steps_.push_back(covering_taps(window, covered));
  for (size_t i = 0; i < std::min(steps_.size(), lines_.size()); ++i) {
    lines_.at(i).reserve(kPieceBytes + 2 * kLineMargin);
  }
}

bool Morphology::fold(std::byte* target,
                      const std::byte* source,
                      int64_t items,
                      const WindowAxis& banded,
                      Scratch& suffixes) {
  const WindowAxis& across = is_series_ ? banded : plan_->axes[1];
  const int64_t place_bytes = inner_ * width_;
  if (!is_long(across, place_bytes, kMinRowBytes)) {
    return false;
  }
  cut(across);
  Image image{target, source, across.out_size * place_bytes, across.size * place_bytes};
  if (is_series_) {
    return fold_directly(image, WindowAxis{items, items}.line(0));
  }
  for (int64_t item = 0; item < items; ++item) {
    const bool is_done = banded.window <= plan_->format.direct_taps()
                             ? fold_directly(image, banded.line(0))
                             : fold_by_scans(image, banded.line(0), suffixes);
    if (!is_done) {
      return false;
    }
    image.target = image.output(banded.out_size);
    image.source = image.row(banded.size);
  }
  return true;
}

// The pieces are equally long, so that none is too short for the loop.
void Morphology::cut(const WindowAxis& across) {
  const int64_t count = ceil_div(across.out_size * inner_ * width_, kPieceBytes);
  pieces_.clear();
  for (int64_t piece = 0, first = 0; piece < count; ++piece) {
    const WindowAxis part = across.slice(first, (across.out_size - first) / (count - piece));
    const int64_t high = part.out_size + part.window - 1 - part.low - part.size;
    const SmearLine line{across.elements_before(first) * inner_, part.size * inner_,
                         part.low * inner_ - (reach_ - 1), high * inner_};
    pieces_.push_back({line, first * inner_, part.out_size * inner_});
    first += part.out_size;
  }
}

// A row is looked at for NaN when it is the newest of a window, or at once if it never is.
bool Morphology::fold_directly(const Image& image, const WindowLine& down) {
  const auto has_nan = plan_->loops.has_nan;
  if (has_nan != nullptr &&
      has_nan(image.source, (down.end(0) - 1) * image.source_pitch / width_)) {
    return false;
  }
  for (int64_t output = 0; output < down.output_count; ++output) {
    const int64_t first = down.begin(output);
    const int64_t last = down.end(output) - 1;
    const SmearRows rows{image.row(last), image.row(first), last - first, image.source_pitch};
    if (!fold_row(image.output(output), rows, a_piece_after(rows.newest, input_end_))) {
      return false;
    }
  }
  return true;
}

// A group's suffixes are stored, and its prefix grows by a row for each output (see WindowGroup).
bool Morphology::fold_by_scans(const Image& image, const WindowLine& down, Scratch& suffixes) {
  const SmearLine whole{0, image.source_pitch / width_};
  const int64_t pitch = ceil_div(image.source_pitch, kSmearMargin) * kSmearMargin;
  std::byte* prefix = suffixes.reserve((std::min(down.reach(), down.output_count) + 1) * pitch);
  for (int64_t output = 0; output < down.output_count;) {
    const WindowGroup group = down.group_from(output);
    // The rows that all of the group's windows hold share one suffix.
    const auto suffix = [&, shared = down.begin(group.end - 1)](int64_t row) {
      return prefix + (std::max<int64_t>(shared - row, 0) + 1) * pitch;
    };
    for (int64_t row = group.middle - 1; row >= down.begin(group.first); --row) {
      const SmearRows rows{image.row(row), suffix(row + 1), row + 1 < group.middle ? 1 : 0};
      if (!combine_(suffix(row), rows, whole, nullptr)) {
        return false;
      }
    }
    for (int64_t row = group.middle; output < group.end; ++output) {
      const auto prefixes = [&] { return row > group.middle ? 1 : 0; };
      for (; row < down.end(output); ++row) {
        if (!combine_(prefix, {image.row(row), prefix, prefixes()}, whole, nullptr)) {
          return false;
        }
      }
      fold_row(image.output(output), {suffix(down.begin(output)), prefix, prefixes()},
               image.row(row));
    }
  }
  return true;
}

// The smear fetches `upcoming`, and the first step after it the outputs, so that memory is kept
// busy throughout.
bool Morphology::fold_row(std::byte* target, const SmearRows& rows, const std::byte* upcoming) {
  const WindowLoops& loops = plan_->loops;
  const auto fold = (loops.has_nan != nullptr ? loops.passes_without_nan : loops.passes).fold;
  for (const Piece& piece : pieces_) {
    std::byte* line = lines_[0].data() + kLineMargin;
    if (!smear_(line, rows, piece.line, upcoming)) {
      return false;
    }
    line -= piece.line.before * width_;
    std::byte* outputs = target + piece.first_output * width_;
    steps_[0].upcoming = a_piece_after(outputs, output_end_);
    int64_t count = piece.line.before + piece.line.columns + piece.line.after;
    for (size_t step = 0; step < steps_.size(); ++step) {
      const Taps& taps = steps_[step];
      count -= (taps.count - 1) * taps.step - taps.overlap;
      std::byte* wider = step + 1 < steps_.size() ? lines_.at((step + 1) % 2).data() : outputs;
      fold({{wider}, 0}, {{line}, 0}, {1, count}, taps);
      line = wider;
    }
  }
  return true;
}

}  // namespace evox_ops::cpu
