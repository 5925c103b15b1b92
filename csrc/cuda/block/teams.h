// Shares a block of kBlockSize threads among several lines of work.
#pragma once

#include <bit>
#include <cstdint>

#include "cuda/base/launch.h"

namespace evox_ops::cuda {

// The least b for which 2^b is at least `count`, a positive number.
inline int bits_to_number(int64_t count) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
}

// Teams of 2^size_bits threads. Neighbouring threads should touch neighbouring memory: so they are
// one team's members if a line is dense, and belong to different teams if lines lie side by side.
class Teams {
 public:
  Teams() = default;
  EVOX_INLINE Teams(int size_bits, bool are_interleaved)
      : size_bits_(size_bits),
        member_shift_(are_interleaved ? kBlockBits - size_bits : 0),
        team_shift_(are_interleaved ? 0 : size_bits) {}

  EVOX_INLINE int size_bits() const {
    return size_bits_;
  }
  EVOX_INLINE int size() const {
    return 1 << size_bits_;
  }
  EVOX_INLINE int count() const {
    return kBlockSize >> size_bits_;
  }

  // The bits of a thread's number in which the members of a team differ.
  EVOX_INLINE int member_mask() const {
    return (size() - 1) << member_shift_;
  }
  EVOX_INLINE int member(Block block) const {
    return (block.thread & member_mask()) >> member_shift_;
  }
  EVOX_INLINE int team(Block block) const {
    return (block.thread & ~member_mask()) >> team_shift_;
  }

 private:
  int size_bits_ = 0;
  int member_shift_ = 0;
  int team_shift_ = 0;
};

}  // namespace evox_ops::cuda
