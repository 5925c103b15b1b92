// The kernels read int64 as float64, which holds 53 bits. These keep the digits that it would lose.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

#include "ops/base/checks.h"

namespace evox_ops::ops {

// A statistic of each slice or window of a tensor like the input.
using OfSlices = std::function<Tensor(const Tensor&)>;

// Whether the tensor is int64, and its least and greatest elements may pass the test. Only the CPU
// can look without waiting for a device.
bool may_have_bounds(const Tensor& tensor, bool (*test)(int64_t least, int64_t most));

// `spread(input)`, where the rounding of large values could be all of it.
Tensor exact_spread(const Tensor& input,
                    const OfSlices& spread,
                    const OfSlices& min,
                    const OfSlices& max);

// `quantile(input)`, where large neighbours of opposite signs could cancel.
Tensor exact_quantile(const Tensor& input,
                      const OfSlices& quantile,
                      const OfSlices& min,
                      const OfSlices& max);

}  // namespace evox_ops::ops
