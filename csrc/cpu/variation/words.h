// Philox's output for a tile, made in whole steps of the vector loop.
#pragma once

#include <cstdint>

#include "core/variation/kernels.h"
#include "core/variation/streams.h"
#include "cpu/base/runtime.h"
#include "cpu/random/loops.h"

namespace evox_ops::cpu {

// For sets that need this many words each.
inline SetStream stream_of(const Sets& sets, int64_t set, int64_t words) {
  return {sets.seeds[set / sets.per_seed], set % sets.per_seed * ceil_div(words, kWordsPerBlock)};
}

class Words {
 public:
  // Words [first, first + count) of a set, which last until the next call.
  uint32_t* draw(SetStream set, uint32_t stream, int64_t first, int64_t count) {
    const int64_t skipped = first % kWordsPerBlock;
    const int64_t pairs = ceil_div(skipped + count, 2 * loops_.step) * loops_.step;
    loops_.generate_quickly(memory_.reserve<uint64_t>(pairs), set.seed, stream,
                            2 * (set.first_block + first / kWordsPerBlock), pairs);
    return memory_.data<uint32_t>() + skipped;
  }

 private:
  RandomLoops loops_ = EVOX_LOOP(random_loops)();
  Scratch memory_;
};

}  // namespace evox_ops::cpu
