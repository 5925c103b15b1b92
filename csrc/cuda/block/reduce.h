// Reductions within a block: shuffles inside each warp, then one step in shared memory.
//
// Every thread of the block calls them. `combine` is associative and commutative, and its operands
// meet in a fixed order, so results repeat bit for bit. A barrier must come between two uses of one
// space.
#pragma once

#include "cuda/block/teams.h"

namespace evox_ops::cuda {

template <class T>
struct TeamSpace {
  T of_thread[kBlockSize];
};

// Large states take long to combine, so copies of that code would only cost compile time.
template <class T>
inline constexpr int kUnrollFor = sizeof(T) <= 5 * sizeof(float) ? kBlockBits : 1;

// Among the lanes whose numbers differ only in the bits of `mask`. Each gets the result.
template <class T, class Combine>
EVOX_INLINE T reduce_lanes(Block block, int mask, T value, const Combine& combine) {
  EVOX_UNROLL_BY(kUnrollFor<T>)
  for (int bit = 0; bit < kWarpBits; ++bit) {
    if ((mask >> bit & 1) != 0) {
      value = combine(value, block.shuffle(value, block.lane() ^ (1 << bit)));
    }
  }
  return value;
}

// Only member 0 of each team gets the result.
template <class T, class Combine>
EVOX_INLINE T
reduce_team(Block block, Teams teams, T value, const Combine& combine, TeamSpace<T>& space) {
  const int mask = teams.member_mask();
  value = reduce_lanes(block, mask, value, combine);
  if (mask >= kWarpSize) {
    space.of_thread[block.thread] = value;
    block.sync();
    if ((block.thread & mask) == 0) {
      EVOX_UNROLL_BY(kUnrollFor<T>)
      for (int distance = kWarpSize; distance < kBlockSize; distance += kWarpSize) {
        if ((distance & ~mask) == 0) {
          value = combine(value, space.of_thread[block.thread + distance]);
        }
      }
    }
  }
  return value;
}

template <class T>
struct WarpSpace {
  T of_warp[kMaxBlockSize / kWarpSize];
};

// For a block of any size. Every thread gets the result.
template <class T, class Combine>
EVOX_INLINE T
reduce_block(Block block, T value, T identity, const Combine& combine, WarpSpace<T>& space) {
  value = reduce_lanes(block, kWarpSize - 1, value, combine);
  if (block.lane() == 0) {
    space.of_warp[block.warp()] = value;
  }
  block.sync();
  value = block.lane() < block.size / kWarpSize ? space.of_warp[block.lane()] : identity;
  return reduce_lanes(block, kWarpSize - 1, value, combine);
}

}  // namespace evox_ops::cuda
