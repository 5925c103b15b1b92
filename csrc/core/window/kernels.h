// What a device implements for reduce_window and its derivatives.
#pragma once

#include <cstdint>

#include "core/window/computation.h"
#include "core/window/form.h"
#include "core/window/product_call.h"

namespace evox_ops {

// The results and the init values have the input's dtype, but for a sum of integers as int64.
struct WindowFold {
  Computation computation{};
  WindowResult result{};
  // The init values, or with weights the shifts. Each serves an equally long run of outputs.
  Input init{};
  int64_t init_count = 1;
  Input weights{};  // for kExpSums and kDistances
};

struct WindowCall : Windows, WindowFold {
  DType accumulator() const {
    // An index is as wide as the value beside it.
    if (result == WindowResult::kPicks && form.input_count() >= kHighest<int32_t>) {
      return DType::kFloat64;
    }
    return arithmetic_dtype(out.data != nullptr ? out.dtype : input.dtype);
  }
};

struct WindowKernels {
  void (*fold)(const WindowCall& call);
  void (*product)(const ProductCall& call);

  static const WindowKernels kCpu;
  static const WindowKernels kCuda;
};

}  // namespace evox_ops
