// Cuts an elementwise loop nest into tiles that are dense in the output. A tile holds several rows
// when rows are short, so that inner loops run over whole vectors whatever the shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/layout.h"
#include "core/base/operands.h"
#include "cpu/base/runtime.h"
#include "cpu/base/staging.h"

namespace evox_ops::cpu {

struct Tile {
  int64_t plane;
  int64_t row;
  int64_t column;
  Extent extent;

  int64_t size() const {
    return extent.rows * extent.columns;
  }
};

class Tiling {
 public:
  // Operand 0 is the output, and operand i + 1 is inputs[i].
  Tiling(const Dims& sizes, const Output& out, const std::vector<const Input*>& inputs)
      : planes_(layout_of(sizes, out, inputs)), columns_(planes_.take()), rows_(planes_.take()) {
    const int64_t capacity = kStagedBytes / size_of(out.dtype);
    const bool has_short_rows = columns_.size * 8 <= capacity;
    full_ = {has_short_rows ? smaller(capacity / columns_.size, rows_.size) : 1,
             smaller(columns_.size, (is_staged(out, inputs) ? 1 : 8) * capacity)};
  }

  int64_t tile_capacity() const {
    return full_.rows * full_.columns;
  }

  // Calls `make_body()` once per thread, and the function that it returns once per tile.
  template <class MakeBody>
  void run(const MakeBody& make_body, int64_t grain = kGrainElements) const {
    const int64_t per_row = ceil_div(columns_.size, full_.columns);
    const int64_t per_plane = per_row * ceil_div(rows_.size, full_.rows);
    parallel_for(per_plane * planes_.count(), ceil_div(grain, tile_capacity()),
                 [&](int64_t begin, int64_t end) {
                   auto body = make_body();
                   Tile tile{begin / per_plane, begin % per_plane / per_row * full_.rows,
                             begin % per_row * full_.columns, full_};
                   for (int64_t i = begin; i < end; ++i, advance(tile)) {
                     tile.extent = {smaller(full_.rows, rows_.size - tile.row),
                                    smaller(full_.columns, columns_.size - tile.column)};
                     body(tile);
                   }
                 });
  }

  int64_t offset(const Tile& tile, size_t operand) const {
    return planes_.offset(tile.plane, operand) + tile.row * rows_.strides[operand] +
           tile.column * columns_.strides[operand];
  }

  // Whether each of the operand's tiles is dense as it lies.
  bool has_dense_tiles(size_t operand) const {
    return is_dense(steps(operand), full_);
  }

  Steps steps(size_t operand) const {
    return {rows_.strides[operand], columns_.strides[operand]};
  }

 private:
  static Layout layout_of(const Dims& sizes,
                          const Output& out,
                          const std::vector<const Input*>& inputs) {
    std::vector<const Dims*> strides;
    strides.reserve(inputs.size() + 1);
    strides.push_back(&out.strides);
    for (const Input* input : inputs) {
      strides.push_back(&input->strides);
    }
    return make_layout(sizes, strides, [](size_t) { return true; });
  }

  // Whether long rows have to be copied. If not, they need not fit the L1 cache.
  bool is_staged(const Output& out, const std::vector<const Input*>& inputs) const {
    return std::any_of(columns_.strides.begin(), columns_.strides.end(),
                       [](int64_t step) { return step != 1; }) ||
           std::any_of(inputs.begin(), inputs.end(), [&](const Input* input) {
             return needs_conversion(input->dtype, out.dtype);
           });
  }

  void advance(Tile& tile) const {
    tile.column += full_.columns;
    if (tile.column >= columns_.size) {
      tile.column = 0;
      tile.row += full_.rows;
    }
    if (tile.row >= rows_.size) {
      tile.row = 0;
      ++tile.plane;
    }
  }

  Layout planes_;
  Layout::Loop columns_;
  Layout::Loop rows_;
  Extent full_{};
};

// Presents one input's tiles as dense elements of `dtype`. A broadcast input is expanded once, and
// reused for as long as its tile stays the same.
class TileReader {
 public:
  TileReader(const Tiling& tiling, size_t operand, const Input& input, DType dtype)
      : tiling_(&tiling),
        operand_(operand),
        reader_(input.dtype, dtype),
        address_(input.address()),
        element_size_(size_of(input.dtype)),
        is_direct_(!reader_.converts() && tiling.has_dense_tiles(operand)) {}

  const std::byte* read(const Tile& tile) {
    const std::byte* source = address_ + tiling_->offset(tile, operand_) * element_size_;
    return is_direct_ ? source : stage(source, tile);
  }

 private:
  [[gnu::noinline]] const std::byte* stage(const std::byte* source, const Tile& tile) {
    // Tiles with several rows all have the same columns, so a smaller tile is a prefix.
    if (source != last_source_ || tile.size() > last_size_) {
      last_source_ = source;
      last_size_ = tile.size();
      last_tile_ = reader_.read(source, tiling_->steps(operand_), tile.extent);
    }
    return last_tile_;
  }

  const Tiling* tiling_;
  size_t operand_;
  BlockReader reader_;
  const std::byte* address_;
  int64_t element_size_;
  bool is_direct_;
  const std::byte* last_source_ = nullptr;
  int64_t last_size_ = 0;
  const std::byte* last_tile_ = nullptr;
};

}  // namespace evox_ops::cpu
