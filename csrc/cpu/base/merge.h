// The loop that reductions and windows share.
#pragma once

#include <cstdint>

#include "cpu/base/states.h"
#include "cpu/base/vector.h"

namespace evox_ops::cpu {

template <class R, class T>
static void merge(States into, ConstStates other, int64_t count) {
  for_lanes<T>(count, [=]<class V>(int64_t i) {
    store_state(into, i, R::combine(load_state<R, V>(into, i), load_state<R, V>(other, i)));
  });
}

}  // namespace evox_ops::cpu
