// What ranking and crowding share.
#pragma once

#include "core/pareto/kernels.h"
#include "core/pareto/terms.h"
#include "core/sort/kernels.h"
#include "cuda/base/operands.h"

namespace evox_ops::cuda {

class Costs {
 public:
  explicit Costs(const Input& costs)
      : data_(costs.data),
        dtype_(costs.dtype),
        strides_{costs.strides[0], costs.strides[1], costs.strides[2]} {}

  EVOX_INLINE DType dtype() const {
    return dtype_;
  }

  template <class T>
  EVOX_INLINE T at(int64_t set, int64_t row, int64_t objective) const {
    return reinterpret_cast<const T*>(
        data_)[set * strides_[0] + row * strides_[1] + objective * strides_[2]];
  }

 private:
  const std::byte* data_;
  DType dtype_;
  int64_t strides_[3];
};

inline Output as_order(const Scratch<int64_t>& order, const Dims& sizes) {
  return {reinterpret_cast<std::byte*>(order.data()), DType::kInt64, row_major_strides(sizes)};
}

void crowding_distance(const ParetoCall& call, const Input& mask);

}  // namespace evox_ops::cuda
