// Gives the CUDA kernels torch's current stream, allocator and error reports.

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "cuda/base/runtime.h"

namespace evox_ops::cuda {

CUstream_st* current_stream() {
  return c10::cuda::getCurrentCUDAStream().stream();
}

void check_status(int status) {
  C10_CUDA_CHECK(static_cast<cudaError_t>(status));
}

// The allocator reuses a freed block only for later work on the same stream.
std::shared_ptr<void> allocate(int64_t bytes) {
  auto owner =
      std::make_shared<c10::DataPtr>(c10::cuda::CUDACachingAllocator::get()->allocate(bytes));
  return {owner, owner->get()};
}

int64_t max_narrow_count() {
  return INT32_MAX;
}

}  // namespace evox_ops::cuda
