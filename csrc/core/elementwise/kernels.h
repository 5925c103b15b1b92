// What a device implements for clamp, maximum, minimum and switch.
#pragma once

#include <vector>

#include "core/base/operands.h"
#include "core/base/order.h"

namespace evox_ops {

struct ElementwiseKernels {
  // Operands are converted to the output's dtype, which constants have already.
  void (*select)(Selection selection,
                 const Dims& sizes,
                 const std::vector<Input>& operands,
                 const Output& out);
  // `switch`. The values have the output's dtype.
  void (*choose)(const Dims& sizes,
                 const Input& label,
                 const std::vector<Input>& values,
                 const Output& out);

  static const ElementwiseKernels kCpu;
  static const ElementwiseKernels kCuda;
};

}  // namespace evox_ops
