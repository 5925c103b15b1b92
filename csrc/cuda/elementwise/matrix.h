// Calls whose output is a matrix with 32-bit indices, and whose operands need no loop nest.
#pragma once

#include <cstdint>
#include <optional>

#include "cuda/base/operands.h"

namespace evox_ops::cuda {

// What a kernel has code for, besides the operands that take one load for a pack.
enum class Vectors : uint8_t { kNone, kRows, kRowsAndColumns };

// Where a pack's lanes lie. The first takes one multiplication, and the others count on from there.
template <int kCount>
struct Cells {
  uint32_t first_row;
  Pack<uint32_t, kCount> columns;

  EVOX_INLINE Cells(NarrowDivisor width, uint32_t first) {
    const NarrowDivisor::Result start = width.divide(first);
    first_row = start.quotient;
    columns[0] = start.remainder;
    EVOX_UNROLL
    for (int lane = 1; lane < kCount; ++lane) {
      // Short of the row's end, the difference wraps round to a high number.
      columns[lane] = smaller(columns[lane - 1] + 1, columns[lane - 1] + 1 - width.value());
    }
  }
};

struct MatrixOperand {
  enum class Shape : uint8_t {
    kPacks,      // every pack is contiguous and aligned
    kRepeats,    // every pack repeats one element
    kOneRow,     // each lane is loaded by its column
    kOneColumn,  // or by its row
  };

  const std::byte* data;
  Bits128 constant;
  Shape shape;
  uint32_t stride_bytes;  // between rows, or between the columns of kOneRow

  template <class Lane, Vectors kVectors, int kCount>
  EVOX_INLINE Words<Lane, kCount> read(const Cells<kCount>& cells) const {
    const auto at = [&](uint32_t place) {
      return reinterpret_cast<const Lane*>(data + uint64_t{place} * stride_bytes);
    };
    uint32_t row = cells.first_row;
    if (kVectors != Vectors::kNone && shape == Shape::kOneRow) {
      return make_words<Lane, kCount>([&](int lane) { return *at(cells.columns[lane]); });
    }
    if (kVectors == Vectors::kRowsAndColumns && shape == Shape::kOneColumn) {
      return make_words<Lane, kCount>(
          [&](int lane) { return *at(row += lane > 0 && cells.columns[lane] == 0 ? 1 : 0); });
    }
    if (shape == Shape::kPacks) {
      return load_words<Lane, kCount>(at(row) + cells.columns[0]);
    }
    return repeat_in_words<Lane, kCount>(data != nullptr ? *at(row) : load<Lane>(&constant));
  }
};

struct Matrix {
  MatrixOperand operands[4];
  NarrowDivisor width;
  Vectors vectors;
};

// `across` and `down` are the input's strides. With `splits_packs`, a pack may span several rows.
inline MatrixOperand::Shape shape_of(
    const Input& input, int64_t across, int64_t down, int64_t width, bool splits_packs) {
  using enum MatrixOperand::Shape;
  if (across == 0) {
    return down != 0 && splits_packs ? kOneColumn : kRepeats;
  }
  const bool rows_suit_packs =
      splits_packs ? down == width : down * size_of(input.dtype) % kAccessBytes == 0;
  return across == 1 && rows_suit_packs && is_aligned(input, kAccessBytes) ? kPacks : kOneRow;
}

// For a kernel with packs of `lanes`. `order` holds the output's strides.
inline std::optional<Matrix> as_matrix(const Dims& sizes,
                                       Inputs operands,
                                       const Dims& order,
                                       int lanes) {
  using enum MatrixOperand::Shape;
  SmallVector<const Dims*> strides{&order};
  for (const Input& operand : operands) {
    strides.push_back(&operand.strides);
  }
  Layout layout = make_layout(sizes, strides, [](size_t /*dim*/) { return true; });
  if (layout.loops().size() > 2 || layout.count() > max_narrow_count()) {
    return std::nullopt;
  }
  const Layout::Loop columns = layout.take();
  const Layout::Loop rows = layout.take();
  const bool splits_packs = rows.size > 1 && columns.size % lanes != 0;
  Matrix matrix{{}, NarrowDivisor(columns.size), Vectors::kNone};
  for (size_t i = 0; i < operands.size(); ++i) {
    const Input& input = operands[i];
    const int64_t across = columns.strides[i + 1];
    const int64_t down = rows.strides[i + 1];
    const MatrixOperand::Shape shape = shape_of(input, across, down, columns.size, splits_packs);
    const int64_t stride_bytes = (shape == kOneRow ? across : down) * size_of(input.dtype);
    if ((shape == kOneRow && down != 0) || stride_bytes > UINT32_MAX) {
      return std::nullopt;
    }
    if (shape == kOneRow || shape == kOneColumn) {
      matrix.vectors =
          larger(matrix.vectors, shape == kOneRow ? Vectors::kRows : Vectors::kRowsAndColumns);
    }
    matrix.operands[i] = {input.data, input.constant, shape, static_cast<uint32_t>(stride_bytes)};
  }
  return matrix;
}

}  // namespace evox_ops::cuda
