// What a device implements for clamp, maximum, minimum and switch.
#pragma once

#include <span>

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
  // For a width of 1, each term may give a share to a second pick. The shares have its dtype.
  const int64_t* second_picks = nullptr;
  const std::byte* shares = nullptr;
};

using Outputs = std::span<const Output>;

// For `split_by_pick`. With more dims, four loop nests might not fit a CUDA kernel's parameters.
inline constexpr int kMaxSplitRank = 24;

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
  // `pass_to_pick` for every pick at once, where a launch costs more than holding all the results.
  // The outputs that are wanted, one or more, have the same strides.
  void (*split_by_pick)(Selection selection,
                        const Dims& sizes,
                        Inputs operands,
                        Outputs outs) = nullptr;

  static const ElementwiseKernels kCpu;
  static const ElementwiseKernels kCuda;
};

}  // namespace evox_ops
