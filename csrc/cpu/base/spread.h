// The variance of a few elements, lane by lane, for reductions and windows.
#pragma once

#include <cstdint>

#include "core/reducers/counted.h"

namespace evox_ops::cpu {

// Sums of distances from the largest number need one division, where merging needs one for each
// element. Among at most eight numbers, their cancellation costs at most a digit.
template <class V>
static EVOX_INLINE reducers::CountedVariance::State<V> spread_of_numbers(const Element<V>* data,
                                                                         int64_t step,
                                                                         int64_t length) {
  V pivot = splat<V>(kLowest<Element<V>>);
#pragma GCC unroll 8
  for (int64_t i = 0; i < length; ++i) {
    pivot = larger(pivot, load<V>(data + i * step));
  }
  V count{};
  V sum{};
  V squares{};
#pragma GCC unroll 8
  for (int64_t i = 0; i < length; ++i) {
    const V x = load<V>(data + i * step);
    const V distance = x == x ? x - pivot : V{};
    count += reducers::count_of(x);
    sum += distance;
    squares += distance * distance;
  }
  const V offset = sum / larger(count, splat<V>(1));
  // Squares that underflow could leave it negative.
  return {larger(squares - sum * offset, V{}), pivot, offset, count};
}

}  // namespace evox_ops::cpu
