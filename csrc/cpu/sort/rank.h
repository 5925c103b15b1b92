#pragma once

#include "core/base/operands.h"

namespace evox_ops::cpu {

void rank(const Dims& sizes, size_t dim, const Input& input, const Output& out);

}  // namespace evox_ops::cpu
