// What stands in for a GPU when the kernels are compiled as plain C++. tests/support/cuda_host
// supplies it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace evox_ops::cuda {

struct Block;

// Where in the source a thread waits for others. A default one is the caller's.
struct Site {
#ifndef __CUDACC__
  const char* file;
  int line;

  explicit Site(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file(file), line(line) {}
#endif
};

namespace host {

struct KernelInfo {
  const char* mangled_name;
  int64_t rounds;
};

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes;
  int max_threads;  // the kernel's launch bound
};

void run_threads(KernelInfo info, int64_t count, const std::function<void(int64_t)>& kernel);
void run_blocks(KernelInfo info, Grid grid, const std::function<void(Block, void*)>& kernel);

void barrier(Site site);
void shuffle(Site site, const void* value, void* result, size_t bytes, int source_lane);
uint32_t ballot(Site site, bool vote);
void assert_failed(const char* message);

}  // namespace host
}  // namespace evox_ops::cuda
