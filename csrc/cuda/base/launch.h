// A kernel is a functor over an index. Its calls may run in any order or at once: none reads what
// another writes, and none waits for another. So the same source also runs on the host.
#pragma once

#include <cstdint>
#include <functional>
#include <type_traits>

#include "core/base/lanes.h"
#include "cuda/base/runtime.h"

#ifdef __CUDA_ARCH__
#define EVOX_UNROLL _Pragma("unroll")
#define EVOX_NO_UNROLL _Pragma("unroll 1")
#else
#define EVOX_UNROLL
#define EVOX_NO_UNROLL
#endif

#ifdef __CUDACC__
#define EVOX_OUT_OF_LINE __host__ __device__ __noinline__
#else
#define EVOX_OUT_OF_LINE
#endif

// Keeps a thread from copying the functor in order to index an array in it. It needs Volta.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define EVOX_GRID_CONSTANT
#else
#define EVOX_GRID_CONSTANT __grid_constant__
#endif

// The table that a family's kernels fill in. On the host they stand in for the CPU's.
#ifdef __CUDACC__
#define EVOX_CUDA_TABLE kCuda
#else
#define EVOX_CUDA_TABLE kCpu
#endif

namespace evox_ops::cuda {

#ifdef __CUDACC__

inline constexpr int kBlockSize = 256;

template <class Kernel>
__global__ void run_kernel(const EVOX_GRID_CONSTANT Kernel kernel, int64_t first, int64_t end) {
  const int64_t index = first + int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
  if (index < end) {
    kernel(index);
  }
}

template <class Kernel>
void run_grid(int64_t count, const Kernel& kernel) {
  constexpr int64_t kMaxThreads = int64_t{INT32_MAX} * kBlockSize;
  for (int64_t first = 0; first < count; first += kMaxThreads) {
    const auto blocks =
        static_cast<unsigned>(ceil_div(smaller(count - first, kMaxThreads), kBlockSize));
    run_kernel<<<blocks, kBlockSize, 0, current_stream()>>>(kernel, first, count);
    check_status(cudaGetLastError());
  }
}

EVOX_INLINE void device_assert_failed([[maybe_unused]] const char* message) {
#ifdef __CUDA_ARCH__
  __assert_fail(message, __FILE__, __LINE__, __func__);
#endif
}

#else

void run_grid(int64_t count, const std::function<void(int64_t)>& kernel);
void device_assert_failed(const char* message);

#endif

// Runs `kernel(i)` for each i in [0, count), after all earlier work on the current stream.
// Neighbouring indices run together, so they should touch neighbouring memory.
template <class Kernel>
void launch(int64_t count, const Kernel& kernel) {
  // All that a kernel needs travels in its parameters, so a CUDA graph has no copy to replay.
  static_assert(std::is_trivially_copyable_v<Kernel>);
  static_assert(sizeof(Kernel) + 2 * sizeof(int64_t) <= 4096, "too large for kernel parameters");
  run_grid(count, kernel);
}

}  // namespace evox_ops::cuda
