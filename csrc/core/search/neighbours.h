// The k best candidates so far, as a binary heap with the farthest first.
#pragma once

#include <cstdint>

#include "core/base/lanes.h"

namespace evox_ops {

// `key` is the distance, or grows with it.
template <class Key, class Index>
struct Neighbour {
  Key key;
  Index index;

  EVOX_INLINE bool operator<(const Neighbour& other) const {
    return (key < other.key) | ((key == other.key) & (index < other.index));
  }
};

// `heap` is a pointer, or anything else that can be indexed.
template <class Heap, class Key, class Index>
EVOX_INLINE void replace_farthest(const Heap& heap, int64_t count, Neighbour<Key, Index> newcomer) {
  int64_t place = 0;
  for (int64_t child = 1; child < count; child = 2 * place + 1) {
    child += static_cast<int64_t>(child + 1 < count && heap[child] < heap[child + 1]);
    if (!(newcomer < heap[child])) {
      break;
    }
    heap[place] = heap[child];
    place = child;
  }
  heap[place] = newcomer;
}

}  // namespace evox_ops
