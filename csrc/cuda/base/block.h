// A thread's view of its block: all the ways in which threads may cooperate.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/lanes.h"
#include "cuda/base/host.h"

namespace evox_ops::cuda {

inline constexpr int kWarpBits = 5;
inline constexpr int kWarpSize = 1 << kWarpBits;
// The threads in a block, unless its kernel needs more.
inline constexpr int kBlockBits = 8;
inline constexpr int kBlockSize = 1 << kBlockBits;
inline constexpr int kMaxBlockSize = 1024;
// What every GPU gives a block without being asked.
inline constexpr size_t kMaxSharedBytes = size_t{48} * 1024;

// Every thread of the block must reach the same `sync`, and every lane of a warp the same `shuffle`
// or `ballot`. Only `sync` orders accesses to memory.
struct Block {
  int64_t index;
  int thread;
  int size;

  EVOX_INLINE int lane() const {
    return thread & (kWarpSize - 1);
  }
  EVOX_INLINE int warp() const {
    return thread >> kWarpBits;
  }

  EVOX_INLINE void sync([[maybe_unused]] Site site = Site()) const {
#if defined(__CUDA_ARCH__)
    __syncthreads();
#elif !defined(__CUDACC__)
    host::barrier(site);
#endif
  }

  // The `value` of lane `source_lane` modulo kWarpSize.
  template <class T>
  EVOX_INLINE T shuffle(T value,
                        [[maybe_unused]] int source_lane,
                        [[maybe_unused]] Site site = Site()) const {
    static_assert(sizeof(T) % sizeof(uint32_t) == 0);
    T result = value;
#if defined(__CUDA_ARCH__)
    uint32_t words[sizeof(T) / sizeof(uint32_t)];
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (uint32_t& word : words) {
      word = __shfl_sync(UINT32_MAX, word, source_lane);
    }
    memcpy(&result, words, sizeof(T));
#elif !defined(__CUDACC__)
    host::shuffle(site, &value, &result, sizeof(T), source_lane & (kWarpSize - 1));
#endif
    return result;
  }

  // Bit i is the vote of lane i.
  EVOX_INLINE uint32_t ballot([[maybe_unused]] bool vote,
                              [[maybe_unused]] Site site = Site()) const {
    uint32_t votes = 0;
#if defined(__CUDA_ARCH__)
    votes = __ballot_sync(UINT32_MAX, vote);
#elif !defined(__CUDACC__)
    votes = host::ballot(site, vote);
#endif
    return votes;
  }
};

}  // namespace evox_ops::cuda
