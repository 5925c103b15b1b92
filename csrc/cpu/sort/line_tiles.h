// The lines of one input along a dim, in tiles of a few neighbours. Strided lines then share their
// cache lines, and short ones can lie side by side in a vector.
#pragma once

#include <algorithm>

#include "core/base/operands.h"
#include "cpu/base/block.h"
#include "cpu/sort/line_sorter.h"

namespace evox_ops::cpu {

struct LineTile {
  std::byte* target;
  const std::byte* source;
  int64_t lines;
};

inline Steps transposed(Steps steps) {
  return {steps.column, steps.row};
}

class LineTiles {
 public:
  LineTiles(const Dims& sizes, size_t dim, const Input& input, const Output& out)
      : input_(&input),
        out_(&out),
        dim_(dim),
        length_(sizes[dim]),
        others_(make_layout(
            sizes, {&out.strides, &input.strides}, [&](size_t other) { return other != dim; })),
        across_(others_.take(loop_to_tile(others_))) {}

  int64_t length() const {
    return length_;
  }
  // The most lines that a tile can have.
  int64_t width() const {
    return across_.size;
  }
  DType source_dtype() const {
    return input_->dtype;
  }
  DType target_dtype() const {
    return out_->dtype;
  }
  // In both, a row is a line.
  Steps source_steps() const {
    return {across_.strides[1], input_->strides[dim_]};
  }
  Steps target_steps() const {
    return {across_.strides[0], out_->strides[dim_]};
  }

  // Each thread makes a Worker from these tiles and the arguments, and calls it with its own.
  template <class Worker, class... Arguments>
  void run(int64_t tile_lines, const Arguments&... arguments) const {
    const int64_t per_run = ceil_div(width(), tile_lines);
    const auto run_tiles = [&](int64_t begin, int64_t end) {
      Worker worker(*this, arguments...);
      for (int64_t tile = begin; tile < end; ++tile) {
        const int64_t first = tile % per_run * tile_lines;
        const auto offset = [&](size_t operand) {
          return others_.offset(tile / per_run, operand) + first * across_.strides[operand];
        };
        worker({out_->data + offset(0) * size_of(out_->dtype),
                input_->data + offset(1) * size_of(input_->dtype),
                smaller(tile_lines, width() - first)});
      }
    };
    for_lines(per_run * others_.count(), smaller(tile_lines, width()) * length_, run_tiles);
  }

 private:
  // The innermost one that fills a vector, if any does.
  static size_t loop_to_tile(const Layout& layout) {
    const auto& loops = layout.loops();
    const auto wide = std::ranges::find_if(loops, [](const auto& loop) { return loop.size >= 8; });
    return wide == loops.end() ? 0 : wide - loops.begin();
  }

  const Input* input_;
  const Output* out_;
  size_t dim_;
  int64_t length_;
  Layout others_;
  Layout::Loop across_;
};

}  // namespace evox_ops::cpu
