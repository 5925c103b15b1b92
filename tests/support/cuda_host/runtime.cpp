// Runs the CUDA kernels on CPU tensors. Linked with them in place of the CPU's kernels and the
// GPU's runtime, it lets the Python tests hold csrc/cuda against their references without a GPU.
// model.py calls the functions at the end.

#include "cuda/base/runtime.h"

#include <c10/core/CPUAllocator.h>
#include <c10/util/Exception.h>
#include <c10/util/Type.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "fibers.h"

namespace evox_ops::cuda {
namespace {

// Stands for whatever fresh device memory may hold. As a float it is large, but not a NaN, which
// some reducers would skip.
constexpr int kGarbage = 0x7b;

// While there is one, it gets a line for each event, and no kernel runs. No plan reads a result.
std::optional<std::string> trace;

template <class... Fields>
void record(const char* event, const Fields&... fields) {
  if (trace) {
    *trace += c10::str(event, c10::str('\t', fields)..., '\n');
  }
}

void record_launch(host::KernelInfo info, int64_t threads) {
  record("launch", c10::demangle(info.mangled_name), threads, info.rounds);
}

// As on a GPU, Python sees a RuntimeError.
void run(host::Grid grid, const std::function<void(Block, void*)>& kernel) {
  const std::string error = host::run_on_fibers(grid, kernel);
  TORCH_CHECK(error.empty(), error);
}

}  // namespace

namespace host {

// One warp shares the indices at random, which is enough to show a race between two of them.
void run_threads(KernelInfo info, int64_t count, const std::function<void(int64_t)>& kernel) {
  if (trace) {
    record_launch(info, count);
    return;
  }
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure should repeat.
  thread_local std::minstd_rand generator;
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::shuffle(indices.begin(), indices.end(), generator);
  run({1, kWarpSize, 0, kWarpSize}, [&](Block block, void* /*shared*/) {
    for (int64_t i = block.thread; i < count; i += kWarpSize) {
      kernel(indices[i]);
    }
  });
}

void run_blocks(KernelInfo info, Grid grid, const std::function<void(Block, void*)>& kernel) {
  TORCH_CHECK(grid.threads <= grid.max_threads, "a block exceeds its kernel's launch bound");
  trace ? record_launch(info, grid.blocks * grid.threads) : run(grid, kernel);
}

}  // namespace host

std::shared_ptr<void> allocate(int64_t bytes) {
  if (trace) {
    record("scratch", bytes);
    static uint64_t unused;
    return {&unused, [bytes](void*) { record("scratch", -bytes); }};
  }
  auto owner = std::make_shared<c10::DataPtr>(c10::GetCPUAllocator()->allocate(bytes));
  std::fill_n(static_cast<char*>(owner->get()), bytes, kGarbage);
  return {owner, owner->get()};
}

// Like CUB, it leaves the result in one set of arrays or the other, by the number of digits.
template <class Value>
void radix_sort(Pairs<Value>& pairs, Pairs<Value>& spare, int64_t count, int bits) {
  TORCH_CHECK(0 < bits && bits <= 64, "a radix sort of ", bits, " bits");
  if (trace) {
    record("radix_sort", bits);
    return;
  }
  // The position makes the sort stable.
  std::vector<std::tuple<uint64_t, int64_t, uint64_t, Value>> items(count);
  for (int64_t i = 0; i < count; ++i) {
    items[i] = {pairs.keys[i] << (64 - bits), i, pairs.keys[i], pairs.values[i]};
  }
  std::sort(items.begin(), items.end());
  if (ceil_div(bits, 8) % 2 == 1) {
    std::swap(pairs, spare);
  }
  for (int64_t i = 0; i < count; ++i) {
    std::tie(std::ignore, std::ignore, pairs.keys[i], pairs.values[i]) = items[i];
  }
  std::memset(spare.keys, kGarbage, count * sizeof(uint64_t));
  std::memset(spare.values, kGarbage, count * sizeof(Value));
}

template void radix_sort(Pairs<uint32_t>&, Pairs<uint32_t>&, int64_t, int);
template void radix_sort(Pairs<uint64_t>&, Pairs<uint64_t>&, int64_t, int);

int64_t max_narrow_count() {
  return trace ? INT32_MAX : 10'000;
}

extern "C" {

[[gnu::visibility("default")]] void evox_host_start_trace() {
  trace.emplace();
}

[[gnu::visibility("default")]] const char* evox_host_stop_trace() {
  static std::string lines;
  lines = std::exchange(trace, std::nullopt).value_or("");
  return lines.c_str();
}

[[gnu::visibility("default")]] void evox_host_ignore_barrier(const char* file, int line) {
  host::ignore_barrier(file, line);
}
}

}  // namespace evox_ops::cuda
