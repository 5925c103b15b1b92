// The quantiles of whole lines, by selection. Short lines are bracketed side by side.

#include <algorithm>
#include <array>

#include "cpu/quantile/bracket_loops.h"
#include "cpu/quantile/selector.h"
#include "cpu/sort/line_tiles.h"
#include "cpu/sort/statistics.h"

namespace evox_ops::cpu {
namespace {

class ResultWriter {
 public:
  explicit ResultWriter(const LineTiles& tiles)
      : step_(tiles.target_steps().row),
        writer_(DType::kFloat64, tiles.target_dtype(), Amid::kScalars) {}

  template <class ResultOf>
  void write(const LineTile& tile, const ResultOf& result_of) {
    std::array<double, kBracketedLines> results;  // NOLINT(*-member-init)
    for (int64_t line = 0; line < tile.lines; ++line) {
      results[line] = result_of(line);
    }
    writer_.write(tile.target, step_, reinterpret_cast<const std::byte*>(results.data()),
                  tile.lines);
  }

 private:
  int64_t step_;
  RunWriter writer_;
};

class SideBySide {
 public:
  SideBySide(const LineTiles& tiles, Quantile quantile)
      : tiles_(&tiles),
        quantile_(quantile),
        bracket_(EVOX_LOOP(bracket_loop)()),
        reader_(tiles.source_dtype(), DType::kFloat32),
        keys_((tiles.length() + 1) * kBracketedLines * int64_t{sizeof(float)}),
        digits_((tiles.length() + kDigitRows) * kBracketedLines * int64_t{sizeof(int16_t)}),
        writer_(tiles) {}

  void operator()(const LineTile& tile) {
    const Extent extent{tiles_->length(), tile.lines};
    reader_.read_into(keys_.data(), tile.source, transposed(tiles_->source_steps()), extent);
    std::array<Bracket, kBracketedLines> brackets;  // NOLINT(*-member-init)
    bracket_(brackets.data(), keys_.data(), extent, quantile_, digits_.data<int16_t>());
    writer_.write(tile, [&](int64_t line) { return quantile_.of_slice(brackets[line]); });
  }

 private:
  const LineTiles* tiles_;
  Quantile quantile_;
  BracketLoop bracket_;
  BlockReader reader_;
  Scratch keys_;
  Scratch digits_;
  ResultWriter writer_;
};

class OneByOne {
 public:
  OneByOne(const LineTiles& tiles, const QuantileCall& call)
      : tiles_(&tiles),
        call_(&call),
        reader_(call.input.dtype, call.input.dtype),
        selector_(call.input.dtype),
        writer_(tiles) {}

  void operator()(const LineTile& tile) {
    const DType dtype = call_->input.dtype;
    const int64_t length = tiles_->length();
    const Steps steps = tiles_->source_steps();
    const bool is_direct = steps.column == 1;
    const std::byte* lines =
        is_direct ? tile.source : reader_.read(tile.source, steps, {tile.lines, length});
    const int64_t pitch = (is_direct ? steps.row : length) * size_of(dtype);
    writer_.write(tile, [&](int64_t index) {
      const DenseLine line{lines + index * pitch, dtype, length};
      const Bracket bracket = selector_.bracket(line, call_->quantile);
      return call_->picks.are_wanted() ? put_picks(tile, index, line, bracket)
                                       : call_->quantile.of_slice(bracket);
    });
  }

 private:
  // Returns the upper one's share.
  double put_picks(const LineTile& tile, int64_t index, DenseLine line, const Bracket& bracket) {
    const int64_t output = (tile.target - call_->out.data) / size_of(call_->out.dtype) +
                           index * tiles_->target_steps().row;
    if (bracket.count < call_->quantile.least_count) {
      call_->picks.put(output, -1, -1, 0);
      return 0;
    }
    const Steps steps = tiles_->source_steps();
    const int64_t start =
        (tile.source - call_->input.data) / size_of(line.dtype) + index * steps.row;
    const QuantilePlace place = call_->quantile.place(bracket.count);
    const auto [lower, upper] = selector_.locate(line, bracket, place);
    call_->picks.put(output, start + lower * steps.column, start + upper * steps.column,
                     place.fraction);
    return place.fraction;
  }

  const LineTiles* tiles_;
  const QuantileCall* call_;
  BlockReader reader_;
  Selector selector_;
  ResultWriter writer_;
};

}  // namespace

void quantile(const QuantileCall& call) {
  const LineTiles tiles(call.sizes, call.dim, call.input, call.out);
  // Up to here, full lanes of float32 gain 1.5 times or more. Those of float64 never do.
  constexpr int64_t kMaxBracketedLength = 320;
  if (tiles.length() <= kMaxBracketedLength && tiles.width() >= kBracketedLines &&
      selected_dtype(call.input.dtype) == DType::kFloat32 && !call.picks.are_wanted()) {
    tiles.run<SideBySide>(kBracketedLines, call.quantile);
  } else {
    // Strided lines are copied together, since they share their cache lines.
    const bool is_dense = tiles.source_steps().column == 1;
    const int64_t lines = is_dense ? kSortGrain / tiles.length() : kBracketedLines;
    tiles.run<OneByOne>(std::clamp<int64_t>(lines, 1, kBracketedLines), call);
  }
}

}  // namespace evox_ops::cpu
