// How a pass with wide windows and no holes is cut into strips that fit shared memory.
//
// A strip has some consecutive outputs of one line, and all rows of its sequence that they span,
// padding included. If a window is too long for that, the strip leaves out a gap in the middle,
// which all its windows hold. A gap is made of whole chunks, and its state is one of their runs.
#pragma once

#include <cstdint>

#include "cuda/block/teams.h"
#include "cuda/window/pass.h"

namespace evox_ops::cuda {

inline constexpr int kChunkRows = kMaxDirectReach;
// Eight floats make a sector, the least that a GPU reads.
inline constexpr int kSectorBits = 3;

// So that two arrays of a block's rows fit shared memory.
EVOX_INLINE constexpr int rows_per_thread(int64_t state_bytes) {
  return static_cast<int>(64 / state_bytes);
}

struct Strip {
  int64_t outer;
  int64_t column;
  int64_t first_output;  // an offset
  int output_count;
  // The offset of row 0. That may be padding, so it wraps round.
  uint64_t start;
  int first_real_row;
  int real_rows;
  int rows_before_gap;
  WindowSpan gap;  // in chunks

  EVOX_INLINE bool is_real(int row) const {
    return static_cast<uint32_t>(row - first_real_row) < static_cast<uint32_t>(real_rows);
  }
};

// A team of threads takes a strip.
class Strips {
 public:
  Strips(const WindowPass& pass, int per_thread, int most_column_bits = kWarpBits)
      : axis_(pass.axis),
        sequences_(axis_.window_dilation),
        outputs_(axis_.line(0).output_step),
        lines_(axis_.line_count()),
        inner_(pass.inner) {
    const WindowLine line = axis_.line(0);
    // Strips that lie side by side fill a cache line, or for a longer window at least a sector.
    int column_bits = smaller(bits_to_number(lines_.value() * pass.inner), most_column_bits);
    while (column_bits > kSectorBits &&
           (per_thread << (kBlockBits - column_bits)) / 4 < axis_.window) {
      --column_bits;
    }
    const int64_t wanted_outputs = line.stride / 2 < axis_.window ? line.output_count : 1;
    const int64_t wanted_rows = (wanted_outputs - 1) * line.stride + axis_.window;
    teams_ =
        Teams(smaller(bits_to_number(ceil_div(wanted_rows, per_thread)), kBlockBits - column_bits),
              column_bits > 0);
    const int64_t rows = int64_t{per_thread} * teams_.size();
    const bool has_gap = wanted_rows > rows && axis_.window > rows / 2;
    const int64_t last_start = has_gap ? rows / 2 - kChunkRows : rows - axis_.window;
    outputs_per_strip_ = static_cast<int>(smaller(last_start / line.stride + 1, line.output_count));
    stride_ = outputs_per_strip_ > 1 ? static_cast<int>(line.stride) : 0;
    if (has_gap) {
      gap_chunks_ = (axis_.window - last_window_start()) / kChunkRows - 1;
    }
    window_ = NarrowDivisor(axis_.window - gap_chunks_ * kChunkRows);
    strips_per_line_ = Divisor(ceil_div(line.output_count, outputs_per_strip_));
    count_ = pass.outer * strips_per_line_.value() * lines_.value() * pass.inner;
    chunk_count_ = ceil_div(ceil_div(axis_.size, axis_.window_dilation), kChunkRows);
  }

  int64_t block_count() const {
    return ceil_div(count_, teams_.count());
  }
  // The length of the runs of chunks that the gaps need, or 0 if there are no gaps.
  int64_t run_length() const {
    return smaller(gap_chunks_, chunk_count_);
  }

  // Whether each strip is a block's worth of neighbouring elements, with a window at each.
  bool are_dense() const {
    return teams_.count() == 1 && inner() == 1 && axis_.window_dilation == 1 && stride_ == 1 &&
           gap_chunks_ == 0;
  }

  // Whether a sector's worth of strips lie side by side, with a window at each row.
  bool are_columns() const {
    return teams_.member_mask() == column_teams().member_mask() && stride_ == 1 && gap_chunks_ == 0;
  }

  EVOX_INLINE Teams teams() const {
    return teams_;
  }
  EVOX_INLINE int64_t inner() const {
    return inner_.value();
  }
  // In rows of a strip.
  EVOX_INLINE const NarrowDivisor& window() const {
    return window_;
  }
  EVOX_INLINE int stride() const {
    return stride_;
  }
  // The differences of offsets.
  EVOX_INLINE uint64_t row_step() const {
    return static_cast<uint64_t>(axis_.window_dilation) * inner();
  }
  EVOX_INLINE uint64_t gap_step() const {
    return row_step() * gap_chunks_ * kChunkRows;
  }
  EVOX_INLINE int64_t output_step() const {
    return outputs_.step() * inner();
  }

  EVOX_INLINE Strip of(Block block) const {
    const int64_t number = block.index * teams_.count() + teams_.team(block);
    const auto [rest, column] = inner_.divide(number);
    const auto [along, line] = lines_.divide(rest);
    const auto [outer, strip] = strips_per_line_.divide(along);
    const int64_t output = line + strip * outputs_per_strip_ * outputs_.step();
    if (number >= count_ || output >= axis_.out_size) {
      return {};
    }
    const auto output_count = static_cast<int>(
        smaller<int64_t>(outputs_.steps_to_cover(axis_.out_size - output), outputs_per_strip_));
    const int64_t start = output * axis_.stride - axis_.low;
    const int64_t padding_rows = sequences_.steps_to_cover(-start);
    const auto [first_real, sequence] = sequences_.locate(start + padding_rows * sequences_.step());
    const int64_t first_row = first_real - padding_rows;

    const int cut = last_window_start() +
                    static_cast<int>(-(first_row + last_window_start()) & (kChunkRows - 1));
    const int used_rows = (output_count - 1) * stride_ + static_cast<int>(window_.value());
    const auto in_strip = [&](int64_t row) {
      const int64_t without_gap =
          larger(smaller<int64_t>(row, cut), row - gap_chunks_ * kChunkRows);
      return static_cast<int>(smaller<int64_t>(without_gap, used_rows));
    };
    const int first_real_row = in_strip(padding_rows);
    const int64_t chunk = (first_row + cut) / kChunkRows;
    const int64_t real_chunk = larger<int64_t>(chunk, 0);
    return {outer,
            column,
            (outer * axis_.out_size + output) * inner() + column,
            output_count,
            static_cast<uint64_t>(outer * axis_.size + start) * inner() + column,
            first_real_row,
            in_strip(sequences_.steps_to_cover(axis_.size - start)) - first_real_row,
            cut,
            {real_chunk * sequences_.step() + sequence,
             smaller(chunk + gap_chunks_, chunk_count_) - real_chunk}};
  }

 protected:
  static EVOX_INLINE Teams column_teams() {
    return {kBlockBits - kSectorBits, true};
  }

  EVOX_INLINE Strip dense_strip(Block block) const {
    const auto [outer, strip] = strips_per_line_.divide(block.index);
    const int64_t output = strip * outputs_per_strip_;
    const int64_t start = output - axis_.low;
    const auto count =
        static_cast<int>(smaller<int64_t>(axis_.out_size - output, outputs_per_strip_));
    const auto in_strip = [&](int64_t row) {
      return static_cast<int>(
          smaller<int64_t>(larger<int64_t>(row, 0), count - 1 + window_.value()));
    };
    return {outer,
            0,
            outer * axis_.out_size + output,
            count,
            static_cast<uint64_t>(outer * axis_.size + start),
            in_strip(-start),
            in_strip(axis_.size - start) - in_strip(-start),
            INT32_MAX,
            {}};
  }

 private:
  EVOX_INLINE int last_window_start() const {
    return (outputs_per_strip_ - 1) * stride_;
  }

  WindowAxis axis_;
  Sequences sequences_;
  Sequences outputs_;
  Divisor lines_;
  Divisor inner_;
  Divisor strips_per_line_;
  Teams teams_;
  NarrowDivisor window_;
  int outputs_per_strip_ = 0;
  int stride_ = 0;
  int64_t gap_chunks_ = 0;
  int64_t chunk_count_ = 0;
  int64_t count_ = 0;
};

// The commonest strips. With these as constants, the kernel's offsets become immediates.
struct DenseStrips : Strips {
  static EVOX_INLINE Teams teams() {
    return {kBlockBits, false};
  }
  static EVOX_INLINE int stride() {
    return 1;
  }
  static EVOX_INLINE uint64_t row_step() {
    return 1;
  }
  static EVOX_INLINE uint64_t gap_step() {
    return 0;
  }
  static EVOX_INLINE int64_t output_step() {
    return 1;
  }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): kernels know the exact type.
  EVOX_INLINE Strip of(Block block) const {
    return dense_strip(block);
  }
};

// The same for long columns.
struct ColumnStrips : Strips {
  static EVOX_INLINE Teams teams() {
    return column_teams();
  }
  static EVOX_INLINE int stride() {
    return 1;
  }
};

// Returns false for a pass that it does not serve. The outputs of a line share their init value.
bool fold_in_raw_strips(const PassOperands& operands, const WindowPass& pass);

// `gaps` has runs of strips.run_length() chunks. The outputs of a line share their init value.
void fold_in_strips(const PassOperands& operands, const Strips& strips, const Runs& gaps);

}  // namespace evox_ops::cuda
