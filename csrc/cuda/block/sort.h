// A sort within a block of kBlockSize threads, in shared memory.
#pragma once

#include <cstdint>

#include "cuda/base/launch.h"

namespace evox_ops::cuda {

template <int kCapacity>
struct SortSpace {
  uint64_t keys[kCapacity];
  uint32_t tags[kCapacity];
};

// Sorts each run of 2^run_bits among the first `count` slots by key and then by tag, with Batcher's
// bitonic network (1968). Every thread of the block calls it. It needs no barrier before or after.
template <int kCapacity>
EVOX_INLINE void sort_runs(Block block, int count, int run_bits, SortSpace<kCapacity>& space) {
  EVOX_NO_UNROLL
  for (int merged = 2; merged <= 1 << run_bits; merged *= 2) {
    EVOX_NO_UNROLL
    for (int half = merged / 2; half > 0; half /= 2) {
      // A merge starts by comparing mirror images, which lets every comparison ascend.
      const int flip = half == merged / 2 ? merged - 1 : half;
      block.sync();
      for (int pair = block.thread; pair < count / 2; pair += kBlockSize) {
        const int low = 2 * pair - (pair & (half - 1));
        const int high = low ^ flip;
        const uint64_t low_key = space.keys[low];
        const uint64_t high_key = space.keys[high];
        const uint32_t low_tag = space.tags[low];
        const uint32_t high_tag = space.tags[high];
        if (high_key < low_key || (high_key == low_key && high_tag < low_tag)) {
          space.keys[low] = high_key;
          space.keys[high] = low_key;
          space.tags[low] = high_tag;
          space.tags[high] = low_tag;
        }
      }
    }
  }
  block.sync();
}

}  // namespace evox_ops::cuda
