// The call of the kernel for window products, apart from kernels.h for its inner loops' sake.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/dtype.h"
#include "core/window/axis.h"

namespace evox_ops {

// Window products along one dim of contiguous jets, of shape [jet_length, outer, size, inner].
struct ProductCall {
  DType dtype;  // float32 or float64
  int64_t jet_length;
  int64_t outer;
  WindowAxis axis;
  int64_t inner;
  const std::byte* x;
  // Null for the products. Otherwise `out` holds zeros, and receives the gradient of `x`.
  const std::byte* out_grad;
  std::byte* out;
};

}  // namespace evox_ops
