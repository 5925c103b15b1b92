// Scans within a block of kBlockSize threads. The rules of reduce.h hold here too.
#pragma once

#include <cstdint>

#include "cuda/block/reduce.h"

namespace evox_ops::cuda {

enum class Direction : uint8_t { kForward, kBackward };

inline constexpr int kWarpsPerBlock = kBlockSize / kWarpSize;

template <class T>
struct ScanSpace {
  T total[kWarpsPerBlock];
  bool has_cut[kWarpsPerBlock];
};

// An exclusive segmented scan (Hillis and Steele, 1986). The threads hold consecutive items, and
// `value` folds a thread's items after its last cut, or all if it has none. Returns the fold of the
// earlier threads' items since their last cut. Backward, "earlier" and "last" swap sides.
template <Direction kDirection, class T, class Combine>
EVOX_INLINE T scan_segments(
    Block block, T value, bool has_cut, T identity, const Combine& combine, ScanSpace<T>& space) {
  constexpr bool kIsForward = kDirection == Direction::kForward;
  constexpr int kStep = kIsForward ? 1 : -1;
  const int lane = block.lane();
  const int earlier_lanes = kIsForward ? lane : kWarpSize - 1 - lane;
  const uint32_t cuts = block.ballot(has_cut);
  // The cuts of this lane and the earlier ones, with the nearest at one end of the word.
  const uint32_t near_cuts = kIsForward ? cuts << (kWarpSize - 1 - lane) : cuts >> lane;
  EVOX_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const uint32_t nearest = kIsForward ? ~(UINT32_MAX >> distance) : ~(UINT32_MAX << distance);
    const T earlier = block.shuffle(value, lane - kStep * distance);
    if (distance <= earlier_lanes && (near_cuts & nearest) == 0) {
      value = combine(earlier, value);
    }
  }
  const int warp = kIsForward ? block.warp() : kWarpsPerBlock - 1 - block.warp();
  if (earlier_lanes == kWarpSize - 1) {
    space.total[warp] = value;
    space.has_cut[warp] = cuts != 0;
  }
  const T previous = block.shuffle(value, lane - kStep);
  value = earlier_lanes > 0 ? previous : identity;
  block.sync();
  bool is_open = (kIsForward ? near_cuts << 1U : near_cuts >> 1U) == 0;
  EVOX_UNROLL_BY(kUnrollFor<T>)
  for (int other = kWarpsPerBlock - 2; other >= 0; --other) {
    if (is_open && other < warp) {
      value = combine(space.total[other], value);
      is_open = !space.has_cut[other];
    }
  }
  return value;
}

template <class T>
struct OthersAndAll {
  T others;
  T all;
};

// The fold of a team's values with and without this member's: both of its exclusive scans at once,
// by a butterfly.
template <class T, class Combine>
EVOX_INLINE OthersAndAll<T> scan_both_ways(
    Block block, Teams teams, T value, T identity, const Combine& combine, TeamSpace<T>& space) {
  const int mask = teams.member_mask();
  OthersAndAll<T> result{identity, value};
  EVOX_UNROLL
  for (int bit = 0; bit < kWarpBits; ++bit) {
    if ((mask >> bit & 1) != 0) {
      const T partner = block.shuffle(result.all, block.lane() ^ (1 << bit));
      result = {combine(result.others, partner), combine(result.all, partner)};
    }
  }
  if (mask >= kWarpSize) {
    space.of_thread[block.thread] = result.all;
    block.sync();
    EVOX_UNROLL
    for (int flip = kWarpSize; flip < kBlockSize; flip += kWarpSize) {
      if ((flip & ~mask) == 0) {
        const T partner = space.of_thread[block.thread ^ flip];
        result = {combine(result.others, partner), combine(result.all, partner)};
      }
    }
  }
  return result;
}

}  // namespace evox_ops::cuda
