// Cuts a loop nest into blocks along two of its loops, for inner loops that read operands where
// they lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/base/layout.h"
#include "cpu/base/block.h"
#include "cpu/base/runtime.h"

namespace evox_ops::cpu {

class Blocks {
 public:
  struct Place {
    int64_t plane;
    int64_t row;
    int64_t column;
  };

  // The columns are the innermost loop, and the rows the one at this position among the others.
  Blocks(Layout layout, size_t rows)
      : planes_(std::move(layout)), columns_(planes_.take()), rows_(planes_.take(rows)) {}

  Extent plane() const {
    return {rows_.size, columns_.size};
  }

  Steps steps(size_t operand) const {
    return {rows_.strides[operand], columns_.strides[operand]};
  }

  int64_t offset(Place place, size_t operand) const {
    return planes_.offset(place.plane, operand) + place.row * rows_.strides[operand] +
           place.column * columns_.strides[operand];
  }

  // Calls `body(place, extent)` for blocks of at most `full`, which a plane must hold.
  template <class Body>
  void run(Extent full, const Body& body) const {
    const int64_t per_row = ceil_div(columns_.size, full.columns);
    const int64_t per_plane = per_row * ceil_div(rows_.size, full.rows);
    const auto run_range = [&](int64_t begin, int64_t end) {
      Place place{begin / per_plane, begin % per_plane / per_row * full.rows,
                  begin % per_row * full.columns};
      for (int64_t i = begin; i < end; ++i) {
        body(place, Extent{smaller(full.rows, rows_.size - place.row),
                           smaller(full.columns, columns_.size - place.column)});
        place.column += full.columns;
        if (place.column >= columns_.size) {
          place = {place.plane, place.row + full.rows, 0};
        }
        if (place.row >= rows_.size) {
          place = {place.plane + 1, 0, 0};
        }
      }
    };
    parallel_for(per_plane * planes_.count(), ceil_div(kGrainElements, full.rows * full.columns),
                 run_range);
  }

 private:
  Layout planes_;
  Layout::Loop columns_;
  Layout::Loop rows_;
};

}  // namespace evox_ops::cpu
