#include "core/window/states.h"
#include "cpu/window/passes/sweep.h"

namespace evox_ops::cpu {

template <class Reducer>
Sweep LoopsOf<Reducer>::scalar_sweep(bool has_picks, DType accumulator) {
  return visit_states<Reducer>(has_picks, accumulator, []<class R, class T>() -> Sweep {
    return sweep_by<R, T, 1, /*kMaySlide=*/false>;
  });
}

#define EVOX_INSTANTIATE(R) template Sweep LoopsOf<reducers::R>::scalar_sweep(bool, DType);
EVOX_FOR_EACH_WINDOW_REDUCER(EVOX_INSTANTIATE)

}  // namespace evox_ops::cpu
