// Picks a family's kernels by device.
#pragma once

#include <c10/core/DeviceGuard.h>

#include "ops/base/checks.h"

namespace evox_ops::ops {

#ifdef EVOX_WITH_CUDA
inline constexpr bool kHasCudaKernels = true;
#else
inline constexpr bool kHasCudaKernels = false;
#endif

// The kernels of a device, which is the current device for as long as this lives. A table that a
// back end lacks keeps the library from loading.
template <class Kernels>
class OnDevice {
 public:
  OnDevice(Name op, at::Device device) : guard_(device) {
    if constexpr (kHasCudaKernels) {
      if (device.is_cuda()) {
        kernels_ = &Kernels::kCuda;
        return;
      }
    }
    EVOX_CHECK(NotImplementedError, device.is_cpu(), op, "there is no kernel for device ", device);
  }

  const Kernels* operator->() const {
    return kernels_;
  }

 private:
  const Kernels* kernels_ = &Kernels::kCpu;
  c10::DeviceGuard guard_;
};

}  // namespace evox_ops::ops
