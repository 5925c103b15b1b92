// Points as they lie in a tensor.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/base/operands.h"

namespace evox_ops {

template <class T>
struct Row {
  const T* data;
  int64_t step;

  EVOX_INLINE T operator[](int64_t column) const {
    return data[column * step];
  }

  EVOX_INLINE bool has_nan(int64_t columns) const {
    bool is_found = false;
    for (int64_t column = 0; column < columns; ++column) {
      is_found |= (*this)[column] != (*this)[column];
    }
    return is_found;
  }

  EVOX_INLINE bool is_finite(int64_t columns) const {
    bool are_all = true;
    for (int64_t column = 0; column < columns; ++column) {
      are_all &= std::fabs((*this)[column]) < kHighest<T>;
    }
    return are_all;
  }
};

template <class T>
struct Rows {
  const T* data;
  int64_t row_step;
  int64_t column_step;

  EVOX_INLINE Row<T> operator[](int64_t row) const {
    return {data + row * row_step, column_step};
  }
};

// The matrix that starts `offset` elements into a [..., rows, columns] operand.
template <class T>
Rows<T> rows_at(const Input& points, int64_t offset) {
  return {reinterpret_cast<const T*>(points.data) + offset, points.strides.end()[-2],
          points.strides.back()};
}

}  // namespace evox_ops
