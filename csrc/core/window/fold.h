// From a computation and a dtype to the reducer and the type that fold them.
#pragma once

#include "core/window/computation.h"
#include "core/window/states.h"

namespace evox_ops {

// As visit_states, for a dtype from accumulator_dtype.
template <class Visitor>
decltype(auto) visit_computation(Computation computation,
                                 WindowResult result,
                                 DType accumulator,
                                 const Visitor& visitor) {
  return visit_row(computation, [&]<class R>(ComputationRow<R>) {
    return visit_states<R>(result == WindowResult::kPicks, accumulator, visitor);
  });
}

}  // namespace evox_ops
