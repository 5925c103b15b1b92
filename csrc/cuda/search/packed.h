// The first launch of a search copies x and y into groups of 32 rows, stored column by column. A
// matrix that broadcasts is copied once.
#pragma once

#include <cstdint>

#include "core/search/distance.h"
#include "core/search/rows.h"
#include "cuda/base/indexing.h"

namespace evox_ops::cuda {

inline constexpr int kGroupRows = 32;

// The rows of all matrices, numbered one matrix after another.
template <class T>
struct PackedRows {
  T* data;
  int64_t columns;

  EVOX_INLINE T* start_of(int64_t row) const {
    return data + row / kGroupRows * kGroupRows * columns + row % kGroupRows;
  }

  EVOX_INLINE Row<T> operator[](int64_t row) const {
    return {start_of(row), kGroupRows};
  }

  // `row` is the first of a group.
  EVOX_INLINE PackedRows from(int64_t row) const {
    return {start_of(row), columns};
  }
};

// Reads an operand of type X. `exact` gets its rows, or their unit vectors, and `rounded` the same
// as X. Where Exact is X they are one array.
template <class X, class Exact>
struct Packer {
  Rows<X> first_matrix;
  LoopTable<kMaxLoops> matrices;
  Nest nest;
  int64_t rows;
  Divisor padded_rows;
  bool makes_directions;
  PackedRows<Exact> exact;
  PackedRows<X> rounded;

  EVOX_INLINE void operator()(int64_t packed_row) const {
    const auto [matrix, row] = padded_rows.divide(packed_row);
    Exact* target = exact.start_of(packed_row);
    if (row >= rows) {
      for (int64_t column = 0; column < exact.columns; ++column) {
        target[column * kGroupRows] = kNan<Exact>;  // 0 for an integer
      }
    } else {
      Row<X> source = first_matrix[row];
      source.data += matrices.offset(nest, matrix);
      copy(source, target);
    }
    for (int64_t column = 0; !std::is_same_v<X, Exact> && column < exact.columns; ++column) {
      rounded.start_of(packed_row)[column * kGroupRows] = static_cast<X>(exact[packed_row][column]);
    }
  }

 private:
  EVOX_INLINE void copy(Row<X> source, Exact* target) const {
    if constexpr (std::is_same_v<Exact, double>) {
      if (makes_directions) {
        write_direction(source, exact.columns, target, kGroupRows);
        return;
      }
    }
    for (int64_t column = 0; column < exact.columns; ++column) {
      target[column * kGroupRows] = source[column];
    }
  }
};

// One operand's copy, and the memory that holds it.
template <class X, class Exact>
class PackedOperand {
 public:
  // Each matrix gets `padded_rows`, which is positive.
  PackedOperand(const SearchCall& call,
                const Input& source,
                int64_t rows,
                int64_t padded_rows,
                bool makes_directions)
      : row_numbers_(source.strides.size()), count_(padded_rows) {
    row_numbers_[call.batch.size()] = 1;
    for (size_t dim = call.batch.size(); dim-- > 0;) {
      if (source.strides[dim] != 0) {
        row_numbers_[dim] = count_;
        count_ *= call.batch[dim];
      }
    }
    const int64_t elements = ceil_div(count_, kGroupRows) * kGroupRows * call.columns;
    exact_ = Scratch<Exact>(elements);
    if constexpr (std::is_same_v<X, Exact>) {
      rounded_ = exact_;
    } else {
      rounded_ = Scratch<X>(elements);
    }
    packer_ = {rows_at<X>(source, 0),
               {},
               {},
               rows,
               Divisor(padded_rows),
               makes_directions,
               {exact_.data(), call.columns},
               {rounded_.data(), call.columns}};
    const auto is_stored = [&](size_t dim) { return source.strides[dim] != 0; };
    packer_.nest = packer_.matrices.add(
        make_layout(call.batch, {&row_numbers_, &source.strides}, is_stored), 1);
  }

  const Packer<X, Exact>& packer() const {
    return packer_;
  }

  int64_t count() const {
    return count_;
  }

  // An operand whose offsets are the numbers of its packed rows.
  Input numbering() const {
    return {nullptr, {}, row_numbers_};
  }

 private:
  Dims row_numbers_;
  int64_t count_;
  Scratch<Exact> exact_;
  Scratch<X> rounded_;
  Packer<X, Exact> packer_{};
};

template <class X, class Exact>
struct PackBoth {
  Packer<X, Exact> x;
  Packer<X, Exact> y;
  int64_t x_count;

  EVOX_INLINE void operator()(int64_t index) const {
    (index < x_count ? x : y)(index < x_count ? index : index - x_count);
  }
};

// Each set of candidates starts a group, and is filled up to whole groups.
template <class X, class Exact = X>
struct PackedCall {
  int64_t groups;  // of a set
  PackedOperand<X, Exact> x;
  PackedOperand<X, Exact> y;
  SearchCall numbered;  // with the operands' numberings

  explicit PackedCall(const SearchCall& call, bool makes_directions = false)
      : groups(larger<int64_t>(ceil_div(call.candidates, kGroupRows), 1)),
        x(call, call.x, call.queries, call.queries, makes_directions),
        y(call, call.y, call.candidates, groups * kGroupRows, makes_directions),
        numbered{call.batch,   call.queries,  call.candidates,
                 call.columns, x.numbering(), y.numbering()} {
    launch(x.count() + y.count(), PackBoth<X, Exact>{x.packer(), y.packer(), x.count()});
  }
};

}  // namespace evox_ops::cuda
