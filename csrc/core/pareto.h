// What the Pareto kernels of all devices share.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/dtype.h"
#include "core/lanes.h"
#include "core/order.h"

namespace evox_ops {

template <class T>
EVOX_INLINE bool is_nan(T cost) {
  return Order<T>::is_nan(bit_cast<typename Order<T>::Lane>(cost));
}

// `high - low`, for costs in sorted order. Integers are subtracted before they are rounded.
template <class T>
EVOX_INLINE double gap(T low, T high) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<double>(sort_key(high) - sort_key(low));
  } else {
    return convert<double>(high) - convert<double>(low);
  }
}

// What one objective adds to the crowding distance of the point at `place`, among `count` points
// whose costs `cost_at` gives in sorted order.
template <class CostAt>
EVOX_INLINE double crowding_term(int64_t place, int64_t count, const CostAt& cost_at) {
  if (place == 0 || place == count - 1) {
    return kHighest<double>;
  }
  const double term =
      gap(cost_at(place - 1), cost_at(place + 1)) / gap(cost_at(0), cost_at(count - 1));
  return is_nan(term) ? 0 : term;
}

}  // namespace evox_ops
