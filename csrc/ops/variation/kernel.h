// From a variation operator's checked arguments to its kernel.
#pragma once

#include <array>

#include "ops/variation/request.h"

namespace evox_ops::ops {

// Only swarm_step has a second.
using VariationResults = std::array<Tensor, 2>;

// `seeds` are on x's device, and are not read if that is meta.
VariationResults vary(const VariationSignature& signature,
                      VariationArguments arguments,
                      const void* seeds,
                      int64_t seed_count);

}  // namespace evox_ops::ops
