// Where a thread keeps the k nearest candidates that it has seen: in registers, or for a large k in
// a heap in memory. Either way they end up in that heap, as do those that a block keeps of a slice.
#pragma once

#include <cstdint>

#include "core/search/neighbours.h"
#include "cuda/base/states.h"
#include "cuda/search/slices.h"

namespace evox_ops::cuda {

// The key is a squared distance. A place that is not taken is at infinity, with the index -1.
template <class T>
using Pick = Neighbour<T, int32_t>;

// Farthest first, which makes the list a heap too. Places from k on hold keys that nothing beats.
template <class T, int kCapacity>
class BestInRegisters {
 public:
  static constexpr int64_t kMostNeighbours = kCapacity;

  EVOX_INLINE BestInRegisters(Interleaved<Pick<T>> heap, int64_t k) : heap_(heap), k_(k) {
    EVOX_UNROLL
    for (int place = 0; place < kCapacity; ++place) {
      picks_[place] = {place < k ? kHighest<T> : kLowest<T>, -1};
    }
  }

  EVOX_INLINE T farthest() const {
    return picks_[0].key;
  }

  // A newcomer has a higher index than any pick with its key.
  EVOX_INLINE void take(Pick<T> newcomer) {
    bool is_open = true;
    EVOX_UNROLL
    for (int place = 0; place + 1 < kCapacity; ++place) {
      const bool passes = newcomer.key < picks_[place + 1].key;
      if (is_open) {
        picks_[place] = passes ? Pick<T>(picks_[place + 1]) : Pick<T>(newcomer);
      }
      is_open = passes;
    }
    if (is_open) {
      picks_[kCapacity - 1] = newcomer;
    }
  }

  EVOX_INLINE void store() const {
    EVOX_UNROLL
    for (int place = 0; place < kCapacity; ++place) {
      if (place < k_) {
        heap_[place] = picks_[place];
      }
    }
  }

 private:
  Pick<T> picks_[kCapacity];
  Interleaved<Pick<T>> heap_;
  int64_t k_;
};

template <class T>
class BestInMemory {
 public:
  static constexpr int64_t kMostNeighbours = INT64_MAX;

  EVOX_INLINE BestInMemory(Interleaved<Pick<T>> heap, int64_t k) : heap_(heap), k_(k) {
    for (int64_t place = 0; place < k; ++place) {
      heap[place] = {kHighest<T>, -1};
    }
  }

  EVOX_INLINE T farthest() const {
    return farthest_;
  }

  EVOX_INLINE void take(Pick<T> newcomer) {
    replace_farthest(heap_, k_, newcomer);
    farthest_ = heap_[0].key;
  }

  EVOX_INLINE void store() const {}

 private:
  Interleaved<Pick<T>> heap_;
  int64_t k_;
  T farthest_ = kHighest<T>;
};

// The keeper of slices.h. In each round the block agrees on the nearest pick that is left.
template <class T>
struct BestOfSlice {
  using Item = Pick<T>;
  // Rounds take turns, so that one's barrier lies between two uses of the other's space.
  struct Shared {
    WarpSpace<Item> spaces[2];
  };

  int64_t count;

  static EVOX_INLINE Item nothing() {
    return {kHighest<T>, -1};
  }

  EVOX_INLINE void operator()(Block block,
                              Share<Item> picks,
                              Interleaved<Item> heap,
                              Shared& shared) const {
    const auto nearer = [](Item a, Item b) { return smaller(a, b); };
    EVOX_NO_UNROLL
    for (int64_t place = count; place-- > 0;) {
      const Item best = reduce_block(block, join_lanes<0, kItemsPerThread>(picks, nearer),
                                     nothing(), nearer, shared.spaces[place & 1]);
      if (block.thread == 0) {
        heap[place] = best;
      }
      picks = make_pack<kItemsPerThread>(
          [&](int i) { return picks[i].index == best.index ? nothing() : Item(picks[i]); });
    }
  }
};

}  // namespace evox_ops::cuda
