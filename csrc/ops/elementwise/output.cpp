#include "ops/elementwise/elementwise.h"

#include <algorithm>

#include "ops/base/tensors.h"

namespace evox_ops::ops {

Tensor allocate_like(Name op, at::IntArrayRef sizes, at::TensorOptions options, Inputs inputs) {
  const auto is_outside = [&](size_t a, size_t b) {
    for (const Input& input : inputs) {
      if (input.strides[a] != 0 && input.strides[b] != 0 && input.strides[a] != input.strides[b]) {
        return input.strides[a] > input.strides[b] ? 1 : -1;
      }
    }
    return 0;
  };
  // An insertion sort, innermost first, which steps over pairs that no input orders.
  at::DimVector order;
  for (int64_t dim = std::ssize(sizes); dim-- > 0;) {
    order.push_back(dim);
  }
  for (size_t next = 1; next < order.size(); ++next) {
    for (size_t moving = next, other = next; other-- > 0;) {
      const int comparison = is_outside(order[other], order[moving]);
      if (comparison < 0) {
        break;
      }
      if (comparison > 0) {
        std::swap(order[other], order[moving]);
        moving = other;
      }
    }
  }
  check_fits_memory(op, c10::fromIntArrayRefKnownNonNegative(sizes),
                    options.dtype().toScalarType());
  at::DimVector strides(sizes.size());
  int64_t step = 1;
  for (const int64_t dim : order) {
    strides[dim] = step;
    step *= std::max<int64_t>(sizes[dim], 1);
  }
  return allocate(op, sizes, options, strides);
}

}  // namespace evox_ops::ops
