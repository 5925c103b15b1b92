#include "cpu/window/sweep.h"

namespace evox_ops::cpu {

Sweep scalar_sweep(Computation computation, WindowResult result, DType accumulator) {
  return visit_computation(computation, result, accumulator, []<class R, class T>() -> Sweep {
    return sweep_one_strip_at_a_time<R, T, /*kMaySlide=*/false>;
  });
}

}  // namespace evox_ops::cpu
