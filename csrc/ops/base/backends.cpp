// In a file of its own, so that tests/support/cuda_host can link another choice in its place.

#include "ops/base/backends.h"

#include "cpu/base/backend.h"
#include "cuda/base/backend.h"

namespace evox_ops::ops {

const Backend* find_backend(c10::DeviceType type) {
#ifdef EVOX_WITH_CUDA
  static const cuda::CudaBackend kCuda;
  if (type == c10::kCUDA) {
    return &kCuda;
  }
#endif
  static const cpu::CpuBackend kCpu;
  return type == c10::kCPU ? &kCpu : nullptr;
}

}  // namespace evox_ops::ops
