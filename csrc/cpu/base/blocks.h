// Cuts a loop nest into tiles along two of its loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/base/layout.h"
#include "cpu/base/block.h"
#include "cpu/base/runtime.h"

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

class Blocks {
 public:
  // The columns are the innermost loop, and the rows the one at this position among the others.
  Blocks(Layout layout, size_t rows)
      : planes_(std::move(layout)), columns_(planes_.take()), rows_(planes_.take(rows)) {}

  Extent plane() const {
    return {rows_.size, columns_.size};
  }

  Steps steps(size_t operand) const {
    return {rows_.strides[operand], columns_.strides[operand]};
  }

  int64_t plane_offset(int64_t plane, size_t operand) const {
    return planes_.offset(plane, operand);
  }

  int64_t offset(const Tile& tile, size_t operand) const {
    return plane_offset(tile.plane, operand) + tile.row * rows_.strides[operand] +
           tile.column * columns_.strides[operand];
  }

  // Calls `make_body()` once per thread, and the function that it returns once per tile. Tiles are
  // at most `full`, which a plane must hold.
  template <class MakeBody>
  void run(Extent full, const MakeBody& make_body) const {
    const int64_t per_row = ceil_div(columns_.size, full.columns);
    const int64_t per_plane = per_row * ceil_div(rows_.size, full.rows);
    const auto run_range = [&](int64_t begin, int64_t end) {
      auto body = make_body();
      Tile tile{begin / per_plane,
                begin % per_plane / per_row * full.rows,
                begin % per_row * full.columns,
                {}};
      for (int64_t i = begin; i < end; ++i) {
        tile.extent = {smaller(full.rows, rows_.size - tile.row),
                       smaller(full.columns, columns_.size - tile.column)};
        body(tile);
        tile.column += full.columns;
        if (tile.column >= columns_.size) {
          tile = {tile.plane, tile.row + full.rows, 0, {}};
        }
        if (tile.row >= rows_.size) {
          tile = {tile.plane + 1, 0, 0, {}};
        }
      }
    };
    parallel_for(per_plane * planes_.count(), ceil_div(kGrainElements, full.rows * full.columns),
                 run_range);
  }

 protected:
  Layout planes_;
  Layout::Loop columns_;
  Layout::Loop rows_;
};

}  // namespace evox_ops::cpu
