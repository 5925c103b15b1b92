// What a device implements for clamp, maximum, minimum and switch.
#pragma once

#include "core/base/operands.h"
#include "core/base/order.h"

namespace evox_ops {

// As ops/base/pick_sums.h describes it. Terms and sums are dense, and float32 or float64.
struct PickSumCall {
  int64_t items;
  int64_t rows;
  int64_t count;  // of the picks
  int64_t width;
  const int64_t* picks;
  Input terms;
  Output sums;
};

struct ElementwiseKernels {
  // Operands are converted to the output's dtype, which constants have already.
  void (*select)(Selection selection, const Dims& sizes, Inputs operands, const Output& out);
  // `switch`. The values have the output's dtype.
  void (*choose)(const Dims& sizes, const Input& label, Inputs values, const Output& out);

  // A back end may leave the rest null, and the operators then use torch's. All operands have the
  // output's dtype.

  void (*copy)(const Dims& sizes, const Input& input, const Output& out) = nullptr;
  // The operands are a selection's and then a gradient, which is kept where operand `pick` is
  // picked, and is 0 elsewhere.
  void (*pass_to_pick)(Selection selection,
                       size_t pick,
                       const Dims& sizes,
                       Inputs operands,
                       const Output& out) = nullptr;
  // The same for one operand and a gradient, which is kept where that operand is not NaN.
  void (*pass_to_numbers)(const Dims& sizes, Inputs operands, const Output& out) = nullptr;
  void (*sum_by_pick)(const PickSumCall& call) = nullptr;

  static const ElementwiseKernels kCpu;
  static const ElementwiseKernels kCuda;
};

}  // namespace evox_ops
