// Runs the CUDA kernels on CPU tensors. Linked with them in place of the CPU's kernels and the
// GPU's runtime, it lets the Python tests hold csrc/cuda against their references without a GPU.

#include "cuda/base/runtime.h"

#include <c10/core/CPUAllocator.h>
#include <c10/util/Exception.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <tuple>
#include <utility>
#include <vector>

#include "cuda/base/launch.h"

namespace evox_ops {
namespace {

// Stands for whatever fresh device memory may hold. As a float it is large, but not a NaN, which
// some reducers would skip.
constexpr int kGarbage = 0x7b;

}  // namespace

namespace cuda {

void run_grid(int64_t count, const std::function<void(int64_t)>& kernel) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure should repeat.
  thread_local std::minstd_rand generator;
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  std::shuffle(indices.begin(), indices.end(), generator);
  for (const int64_t index : indices) {
    kernel(index);
  }
}

// As on a GPU, Python sees a RuntimeError.
void device_assert_failed(const char* message) {
  TORCH_CHECK(false, message);
}

std::shared_ptr<void> allocate(int64_t bytes) {
  auto owner = std::make_shared<c10::DataPtr>(c10::GetCPUAllocator()->allocate(bytes));
  std::fill_n(static_cast<char*>(owner->get()), bytes, kGarbage);
  return {owner, owner->get()};
}

// Like CUB, it leaves the result in one set of arrays or the other, by the number of digits.
template <class Value>
void radix_sort(Pairs<Value>& pairs, Pairs<Value>& spare, int64_t count, int bits) {
  TORCH_CHECK(0 < bits && bits <= 64, "a radix sort of ", bits, " bits");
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
  return 1000;
}

}  // namespace cuda
}  // namespace evox_ops
