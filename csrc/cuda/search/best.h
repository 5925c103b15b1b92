// Where a thread keeps the k nearest candidates that it has seen: in registers, or for a large k in
// a heap in memory. Either way they end up in that heap.
#pragma once

#include <cstdint>

#include "core/search/neighbours.h"
#include "cuda/base/pack.h"

namespace evox_ops::cuda {

// The key is a squared distance. A place that is not taken is at infinity, with the index -1.
template <class T>
using Pick = Neighbour<T, int32_t>;

// One query's items, where those of neighbouring queries lie side by side.
template <class Item>
struct Interleaved {
  Item* first;
  int64_t step;

  EVOX_INLINE Item& operator[](int64_t place) const {
    return first[place * step];
  }
};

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

}  // namespace evox_ops::cuda
