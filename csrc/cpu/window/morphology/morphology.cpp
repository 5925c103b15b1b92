#include "cpu/window/morphology/morphology.h"

#include <algorithm>

#include "core/window/geometry.h"

namespace evox_ops::cpu {
namespace {

// A row is cut into pieces that stay in the first cache.
constexpr int64_t kPieceBytes = 8192;
// Room on either side of a piece, for its padding or its shared window.
constexpr int64_t kLineMargin = Morphology::kMaxWindowBytes + 2 * kSmearMargin;
static_assert(Morphology::kMinRowBytes >= kSmearMargin);

const std::byte* a_piece_after(const std::byte* here, const std::byte* end) {
  return here + std::min(kPieceBytes, end - here);
}

}  // namespace

Morphology::Morphology(const WindowCall& call, const WindowLoops& loops, StateFormat format)
    : loops_(&loops),
      format_(format),
      input_end_(call.input.data + format.bytes(call.form.input_count())),
      output_end_(call.out.data + format.bytes(call.form.output_count())),
      inner_(call.form.inner),
      width_(format.element_size) {
  const Taps window{call.form.axes.back().window, inner_};
  while (inner_ == 1 && reach_ < kMaxSmearReach && reach_ * kRadix <= window.count) {
    reach_ *= kRadix;
  }
  const auto find_loop = EVOX_LOOP(smear_loop);
  combine_ = find_loop(call.computation == Computation::kMax, call.input.dtype, 1);
  smear_ = find_loop(call.computation == Computation::kMax, call.input.dtype, reach_);
  int64_t covered = reach_;
  for (; !few_cover(window, covered); covered *= kRadix) {
    steps_.push_back({kRadix, covered * inner_});
  }
  steps_.push_back(covering_taps(window, covered));
  for (size_t i = 0; i < std::min(steps_.size(), lines_.size()); ++i) {
    lines_.at(i).reserve(kPieceBytes + 2 * kLineMargin);
  }
}

bool Morphology::fold(std::byte* target, const std::byte* source, const WindowForm& tile) {
  const WindowAxis& across = tile.axes.back();
  const WindowAxis& banded = tile.axes[0];
  const int64_t items = tile.outer;
  const int64_t place_bytes = inner_ * width_;
  if (smear_ == nullptr || std::min(across.size, across.out_size) * place_bytes < kMinRowBytes) {
    return false;
  }
  cut(across);
  Image image{target, source, across.out_size * place_bytes, across.size * place_bytes};
  if (tile.has_one_axis()) {
    return fold_directly(image, WindowAxis{items, items}.line(0));
  }
  for (int64_t item = 0; item < items; ++item) {
    const bool is_done = banded.window <= format_.direct_taps()
                             ? fold_directly(image, banded.line(0))
                             : fold_by_scans(image, banded.line(0));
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
  const auto has_nan = loops_->has_nan;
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
bool Morphology::fold_by_scans(const Image& image, const WindowLine& down) {
  const SmearLine whole{0, image.source_pitch / width_};
  const int64_t pitch = ceil_div(image.source_pitch, kSmearMargin) * kSmearMargin;
  std::byte* prefix = suffixes_.reserve((std::min(down.reach(), down.output_count) + 1) * pitch);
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
  const WindowLoops& loops = *loops_;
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
