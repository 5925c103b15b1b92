// Cuts an elementwise loop nest into tiles that are dense in the output. A tile holds several rows
// when rows are short, and a row spans several loops when those are short too, so that inner loops
// run over whole vectors whatever the shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/base/layout.h"
#include "core/base/operands.h"
#include "cpu/base/blocks.h"
#include "cpu/base/staging.h"

namespace evox_ops::cpu {

inline SmallVector<const Input*> addresses_of(Inputs inputs) {
  SmallVector<const Input*> addresses;
  for (const Input& input : inputs) {
    addresses.push_back(&input);
  }
  return addresses;
}

// Operand 0 is the output, and operand i + 1 is inputs[i].
inline Layout layout_of(const Dims& sizes,
                        const Output& out,
                        const SmallVector<const Input*>& inputs) {
  SmallVector<const Dims*> strides{&out.strides};
  for (const Input* input : inputs) {
    strides.push_back(&input->strides);
  }
  return make_layout(sizes, strides, [](size_t) { return true; });
}

class Tiling : public Blocks {
 public:
  Tiling(const Dims& sizes, const Output& out, const SmallVector<const Input*>& inputs)
      : Tiling(layout_of(sizes, out, inputs), out, inputs) {}

  Tiling(Layout layout, const Output& out, const SmallVector<const Input*>& inputs)
      : Blocks(std::move(layout), 0), run_length_(columns_.size) {
    const int64_t capacity = kStagedBytes / size_of(out.dtype);
    const int64_t max_folded =
        larger(kMaxGatheredColumns, smaller(kMaxCopiedRuns * run_length_, capacity / 2));
    while (!planes_.loops().empty() && columns_.size * rows_.size <= max_folded) {
      fold_rows_into_columns();
    }
    const bool has_short_rows = is_folded() || columns_.size * 8 <= capacity;
    full_ = {has_short_rows ? smaller(capacity / columns_.size, rows_.size) : 1,
             smaller(columns_.size, (is_staged(out, inputs) ? 1 : 8) * capacity)};
  }

  // Calls `make_body()` once per thread, and the function that it returns once per tile.
  template <class MakeBody>
  void run(const MakeBody& make_body) const {
    Blocks::run(full_, make_body);
  }

  // Whether a row spans several loops. A tile then has whole rows.
  bool is_folded() const {
    return !column_offsets_.empty();
  }

  // A run is the part of a row that the innermost loop covers.
  int64_t run_length() const {
    return run_length_;
  }

  // Whether runs are worth copying as vectors.
  bool has_long_runs() const {
    return run_length_ >= 8;
  }

  // Where the operand's elements lie within a folded row.
  std::span<const int64_t> column_offsets(size_t operand) const {
    return std::span(column_offsets_).subspan(operand * columns_.size, columns_.size);
  }

  // Whether the operand's columns lie one step apart. If not, only `column_offsets` finds them.
  bool has_even_columns(size_t operand) const {
    if (!is_folded()) {
      return true;
    }
    const std::span offsets = column_offsets(operand);
    const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != columns_.strides[operand]; };
    return std::adjacent_find(offsets.begin(), offsets.end(), is_uneven) == offsets.end();
  }

  // Whether each of the operand's tiles is dense as it lies.
  bool has_dense_tiles(size_t operand) const {
    return is_dense(steps(operand), full_) && has_even_columns(operand);
  }

 private:
  // A plane with more elements and more runs is cheaper as a tile of its own than as a folded row.
  static constexpr int64_t kMaxGatheredColumns = 64;
  static constexpr int64_t kMaxCopiedRuns = 8;

  void fold_rows_into_columns() {
    std::vector<int64_t> offsets;
    offsets.reserve(rows_.strides.size() * rows_.size * columns_.size);
    for (size_t operand = 0; operand < rows_.strides.size(); ++operand) {
      for (int64_t row = 0; row < rows_.size; ++row) {
        for (int64_t column = 0; column < columns_.size; ++column) {
          const int64_t within_row =
              is_folded() ? column_offsets(operand)[column] : column * columns_.strides[operand];
          offsets.push_back(row * rows_.strides[operand] + within_row);
        }
      }
    }
    column_offsets_ = std::move(offsets);
    columns_.size *= rows_.size;
    rows_ = planes_.take();
  }

  // Whether long rows have to be copied. If not, they need not fit the L1 cache.
  bool is_staged(const Output& out, const SmallVector<const Input*>& inputs) const {
    return std::any_of(columns_.strides.begin(), columns_.strides.end(),
                       [](int64_t step) { return step != 1; }) ||
           std::any_of(inputs.begin(), inputs.end(), [&](const Input* input) {
             return needs_conversion(input->dtype, out.dtype);
           });
  }

  int64_t run_length_;
  std::vector<int64_t> column_offsets_;  // by operand, and then by column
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
        has_even_columns_(tiling.has_even_columns(operand)),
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
      last_tile_ = has_even_columns_ ? reader_.read(source, tiling_->steps(operand_), tile.extent)
                                     : reader_.read(gather(source, tile), {0, 1}, {1, tile.size()});
    }
    return last_tile_;
  }

  const std::byte* gather(const std::byte* source, const Tile& tile) {
    std::byte* dense = gathered_.reserve(tile.size() * element_size_);
    const std::span offsets = tiling_->column_offsets(operand_);
    const Steps steps = tiling_->steps(operand_);
    if (tiling_->has_long_runs()) {
      const CopyLoop copy = EVOX_LOOP(copy_loop)(element_size_);
      for (int64_t column = 0; column < tile.extent.columns; column += tiling_->run_length()) {
        copy(dense + column * element_size_, {tile.extent.columns, 1},
             source + offsets[column] * element_size_, steps,
             {tile.extent.rows, tiling_->run_length()});
      }
      return dense;
    }
    visit_size(element_size_, [=, rows = tile.extent.rows]<class T>() {
      T* __restrict target = reinterpret_cast<T*>(dense);
      for (int64_t row = 0; row < rows; ++row) {
        const T* elements = reinterpret_cast<const T*>(source) + row * steps.row;
#pragma GCC unroll 4
        for (const int64_t offset : offsets) {
          *target++ = elements[offset];
        }
      }
    });
    return dense;
  }

  const Tiling* tiling_;
  size_t operand_;
  BlockReader reader_;
  const std::byte* address_;
  int64_t element_size_;
  bool has_even_columns_;
  bool is_direct_;
  Scratch gathered_;
  const std::byte* last_source_ = nullptr;
  int64_t last_size_ = 0;
  const std::byte* last_tile_ = nullptr;
};

}  // namespace evox_ops::cpu
