// From a computation and a dtype to the reducer and the type that fold them.
#pragma once

#include "core/window/computation.h"
#include "core/window/states.h"

namespace evox_ops {

// Calls `visitor.template operator()<Reducer>()`.
template <class Visitor>
decltype(auto) visit_reducer(Computation computation, WindowResult result, const Visitor& visitor) {
  if (result == WindowResult::kDistances) {
    return visitor.template operator()<reducers::Distances>();
  }
  return visit_row(computation,
                   [&]<class R>(ComputationRow<R>) { return visitor.template operator()<R>(); });
}

// As visit_states, for the dtype that the call accumulates in.
template <class Visitor>
decltype(auto) visit_computation(Computation computation,
                                 WindowResult result,
                                 DType accumulator,
                                 const Visitor& visitor) {
  return visit_reducer(computation, result, [&]<class R>() {
    return visit_states<R>(result == WindowResult::kPicks, accumulator, visitor);
  });
}

}  // namespace evox_ops
