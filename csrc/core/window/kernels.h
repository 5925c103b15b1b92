// What a device implements for reduce_window and its derivatives.
#pragma once

#include <cstdint>
#include <vector>

#include "core/base/operands.h"
#include "core/window/axis.h"
#include "core/window/computation.h"
#include "core/window/product_call.h"

namespace evox_ops {

// All tensors are contiguous, and all inputs have one dtype. The input may be empty.
struct WindowCall {
  Computation computation{};
  WindowResult result{};
  std::vector<WindowAxis> axes{};
  Input input{};
  Input weights{};  // for kExpSums
  // The init values, or for kExpSums the shifts. Each serves an equally long run of outputs.
  Input init{};
  int64_t init_count{};
  Output out{};    // for kPicks, it may be unwanted
  Output picks{};  // for kPicks

  int64_t input_count() const {
    return count(&WindowAxis::size);
  }
  int64_t output_count() const {
    return count(&WindowAxis::out_size);
  }

  DType accumulator() const {
    return accumulator_dtype(result, input.dtype, input_count());
  }

 private:
  int64_t count(int64_t WindowAxis::* size) const {
    int64_t product = 1;
    for (const WindowAxis& axis : axes) {
      product *= axis.*size;
    }
    return product;
  }
};

struct WindowKernels {
  void (*fold)(const WindowCall& call);
  void (*product)(const ProductCall& call);

  static const WindowKernels kCpu;
  static const WindowKernels kCuda;
};

}  // namespace evox_ops
