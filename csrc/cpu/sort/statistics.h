// The kernels that need the order of a line's elements, but not the line in that order.
#pragma once

#include "core/sort/kernels.h"

namespace evox_ops::cpu {

void rank(const Dims& sizes, size_t dim, const Input& input, const Output& out);
void quantile(const QuantileCall& call);

}  // namespace evox_ops::cpu
