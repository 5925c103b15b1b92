// Gives the CPU kernels torch's thread pool, allocator and choice of instruction set.

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <string>

#include "cpu/base/processor.h"
#include "cpu/base/range_watch.h"
#include "cpu/base/runtime.h"
#include "ops/base/tensors.h"

namespace evox_ops::cpu {

// at::parallel_for is inline, and would use our compiler's OpenMP runtime, which need not be
// torch's. This copy of it is inside torch, behind a C interface that exceptions cannot cross.
void run_in_parallel(int64_t count,
                     int64_t grain,
                     const std::function<void(int64_t, int64_t)>& body) {
  if (count <= std::max<int64_t>(grain, 1) || thread_count() == 1) {
    return count > 0 ? body(0, count) : void();
  }
  std::atomic<int> range_flags = 0;
  std::atomic_flag has_failed;
  std::exception_ptr first_error;
  auto guarded = [&](int64_t begin, int64_t end) {
    try {
      const RangeWatch watch;
      body(begin, end);
      range_flags |= RangeWatch::take();
    } catch (...) {
      if (!has_failed.test_and_set()) {
        first_error = std::current_exception();
      }
    }
  };
  const ParallelFunc call = [](int64_t begin, int64_t end, void* context) {
    (*static_cast<decltype(guarded)*>(context))(begin, end);
  };
  const AOTITorchError status = torch_parallel_for(0, count, grain, call, &guarded);
  RangeWatch::raise(range_flags);
  if (first_error) {
    std::rethrow_exception(first_error);
  }
  TORCH_CHECK(status == AOTI_TORCH_SUCCESS, "evox_ops: torch could not run a parallel loop");
}

int64_t thread_count() {
  return at::in_parallel_region() ? 1 : at::get_num_threads();
}

Scratch::Scratch(int64_t bytes) : bytes_(bytes) {
  // Torch's allocator asks for aligned memory, which costs a small call more than its work.
  constexpr int64_t kSmallBytes = 65536;
  if (bytes <= kSmallBytes) {
    size_t space = bytes + c10::gAlignment;
    owner_ = {operator new(space), [](void* memory) { operator delete(memory); }};
    data_ = owner_.get();
    std::align(c10::gAlignment, bytes, data_, space);
    return;
  }
  auto memory = std::make_unique<c10::DataPtr>(c10::GetCPUAllocator()->allocate(bytes));
  data_ = memory->get();
  owner_ = {memory.release(), [](void* owned) { delete static_cast<c10::DataPtr*>(owned); }};
  ops::request_huge_pages(data_, bytes);
}

Isa active_isa() {
  static const Isa kActive = [] {
    // Torch takes ATEN_CPU_CAPABILITY on trust, so the processor is asked too.
    const std::string allowed = at::get_cpu_capability();
    const Isa limit = allowed == "AVX512" ? Isa::kAvx512
                      : allowed == "AVX2" ? Isa::kAvx2
                                          : Isa::kBaseline;
    return std::min(limit, best_supported_isa());
  }();
  return kActive;
}

}  // namespace evox_ops::cpu
