// Starts kernels, on a GPU or in the host model of tests/support/cuda_host.
//
// No block reads what another block of the same launch writes, since the host model could not see a
// missing fence. Such work takes another launch.
#pragma once

#include <cstdint>
#include <functional>
#include <type_traits>
#include <typeinfo>

#include "core/base/lanes.h"
#include "cuda/base/block.h"
#include "cuda/base/runtime.h"

#ifdef __CUDA_ARCH__
#define EVOX_PRAGMA(text) _Pragma(#text)
#else
#define EVOX_PRAGMA(text)
#endif
#define EVOX_UNROLL EVOX_PRAGMA(unroll)
#define EVOX_UNROLL_BY(factor) EVOX_PRAGMA(unroll(factor))
#define EVOX_NO_UNROLL EVOX_UNROLL_BY(1)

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
namespace detail {

// All that a kernel needs travels in its parameters, so a CUDA graph has no copy to replay.
template <class Kernel>
inline constexpr bool kFitsParameters =
    std::is_trivially_copyable_v<Kernel> && sizeof(Kernel) + 2 * sizeof(int64_t) <= 4096;

// Left to itself, with 0, the compiler may spill a few registers to fit more blocks at once.
template <class Kernel>
inline constexpr int kResidentBlocks = 0;
template <class Kernel>
  requires requires { Kernel::kResidentBlocks; }
inline constexpr int kResidentBlocks<Kernel> = Kernel::kResidentBlocks;

// Of all architectures from 7.5 to 12.0, the first holds least on a multiprocessor.
template <class Kernel>
inline constexpr bool kFitsEveryGpu =
    kResidentBlocks<Kernel> <= 16 && larger(kResidentBlocks<Kernel>, 1) * Kernel::kThreads <= 1024;

#ifdef __CUDACC__

template <class Kernel>
__global__ void run_threads(const EVOX_GRID_CONSTANT Kernel kernel, int64_t first, int64_t end) {
  const int64_t index = first + int64_t{blockIdx.x} * kBlockSize + threadIdx.x;
  if (index < end) {
    kernel(index);
  }
}

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, kResidentBlocks<Kernel>)
    run_blocks(const EVOX_GRID_CONSTANT Kernel kernel, int64_t first) {
  __shared__ typename Kernel::Shared shared;
  kernel(Block{first + blockIdx.x, static_cast<int>(threadIdx.x), static_cast<int>(blockDim.x)},
         shared);
}

// Calls `start(first block, block count)` for each grid that these blocks take.
template <class Start>
void for_each_grid(int64_t blocks, const Start& start) {
  for (int64_t first = 0; first < blocks; first += INT32_MAX) {
    start(first, static_cast<unsigned>(smaller<int64_t>(blocks - first, INT32_MAX)));
    check_status(cudaGetLastError());
  }
}

#else

// A kernel with `rounds()` promises that no thread goes round a loop over memory more often. That
// lets `make cuda-report` bound its instructions.
template <class Kernel>
int64_t rounds_of(const Kernel& kernel) {
  if constexpr (requires { kernel.rounds(); }) {
    return kernel.rounds();
  } else {
    return 0;
  }
}

#endif

}  // namespace detail

// Runs `kernel(i)` for each i in [0, count), after all earlier work on the current stream. No call
// reads what another writes. Neighbouring indices run together, so they should touch neighbouring
// memory.
template <class Kernel>
void launch(int64_t count, const Kernel& kernel) {
  static_assert(detail::kFitsParameters<Kernel>);
#ifdef __CUDACC__
  detail::for_each_grid(ceil_div(count, kBlockSize), [&](int64_t first, unsigned blocks) {
    detail::run_threads<<<blocks, kBlockSize, 0, current_stream()>>>(kernel, first * kBlockSize,
                                                                     count);
  });
#else
  host::run_threads({typeid(Kernel).name(), detail::rounds_of(kernel)}, count, std::cref(kernel));
#endif
}

// Runs `kernel(block, shared)` in every thread of `count` blocks, after all earlier work on the
// current stream. A block has one uninitialised Kernel::Shared. `threads` is a multiple of
// kWarpSize, and at most Kernel::kThreads.
template <class Kernel>
void launch_blocks(int64_t count, const Kernel& kernel, int threads = Kernel::kThreads) {
  using Shared = typename Kernel::Shared;
  static_assert(detail::kFitsParameters<Kernel> && detail::kFitsEveryGpu<Kernel>);
  static_assert(std::is_trivial_v<Shared> && sizeof(Shared) <= kMaxSharedBytes);
#ifdef __CUDACC__
  detail::for_each_grid(count, [&](int64_t first, unsigned blocks) {
    detail::run_blocks<<<blocks, threads, 0, current_stream()>>>(kernel, first);
  });
#else
  host::run_blocks(
      {typeid(Kernel).name(), detail::rounds_of(kernel)},
      {count, threads, sizeof(Shared), Kernel::kThreads},
      [&](Block block, void* shared) { kernel(block, *static_cast<Shared*>(shared)); });
#endif
}

EVOX_INLINE void device_assert_failed([[maybe_unused]] const char* message) {
#if defined(__CUDA_ARCH__)
  __assert_fail(message, __FILE__, __LINE__, __func__);
#elif !defined(__CUDACC__)
  host::assert_failed(message);
#endif
}

}  // namespace evox_ops::cuda
