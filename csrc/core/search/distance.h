// The distances that nearest returns. They are computed in float64, and hold at any magnitude.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/search/kernels.h"
#include "core/search/rows.h"

namespace evox_ops {

// From here up, a sum of squares has lost nothing that matters to underflow.
template <class T>
inline constexpr T kLeastExactSquare =
    std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();

template <class T>
EVOX_INLINE bool is_exact_square(T sum) {
  return sum >= kLeastExactSquare<T> && sum < kHighest<T>;
}

// The Euclidean norm of `component(0)`, `component(1)`, ..., of which none is NaN.
template <class Component>
EVOX_INLINE double length(int64_t columns, const Component& component) {
  const auto sum_squares = [&](double scale) {
    double sum = 0;
    for (int64_t column = 0; column < columns; ++column) {
      const double scaled = component(column) * scale;
      sum += scaled * scaled;
    }
    return sum;
  };
  const double sum = sum_squares(1);
  if (is_exact_square(sum)) {
    return std::sqrt(sum);
  }
  const double scale = sum < 1 ? 0x1p600 : 0x1p-600;
  return std::sqrt(sum_squares(scale)) / scale;
}

// Writes the unit vector along `row`, with its columns `step` apart, and returns whether there is
// one. If not, it writes NaNs. Parallel rows get the same bits, since each is first divided by its
// largest magnitude.
template <class T>
EVOX_INLINE bool write_direction(Row<T> row, int64_t columns, double* direction, int64_t step = 1) {
  double peak = 0;
  for (int64_t column = 0; column < columns; ++column) {
    peak = larger<double>(peak, std::fabs(row[column]));
  }
  // A zero or infinite peak leaves a NaN in the sum.
  double sum = 0;
  for (int64_t column = 0; column < columns; ++column) {
    const double share = row[column] / peak;
    direction[column * step] = share;
    sum += share * share;
  }
  const double shrink = 1 / std::sqrt(sum);
  for (int64_t column = 0; column < columns; ++column) {
    direction[column * step] *= shrink;
  }
  return sum == sum;
}

// What one column adds to a distance, before it is squared. Equal infinities add nothing.
EVOX_INLINE double gap(Metric metric, double query, double candidate) {
  const double above = candidate - query;
  return larger(0.0, metric == Metric::kPlus ? above : std::fabs(above));
}

// Neither row has a NaN. For an angle both are unit vectors: half of it has the tangent
// |a - b| / |a + b|, which unlike a cosine is accurate near 0 and pi.
template <class X, class Y>
EVOX_INLINE double distance(Metric metric, int64_t columns, Row<X> query, Row<Y> candidate) {
  const double apart = length(
      columns, [&](int64_t column) { return gap(metric, query[column], candidate[column]); });
  if (metric != Metric::kAngle) {
    return apart;
  }
  const double together =
      length(columns, [&](int64_t column) { return double{query[column]} + candidate[column]; });
  return 2 * std::atan(apart / together);
}

}  // namespace evox_ops
