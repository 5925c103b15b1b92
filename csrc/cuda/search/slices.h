// Takes the place of the scan when the queries are too few to fill a device. A block takes one
// query and a slice of its candidates, spread over the threads, and keeps a few items for it.
// Further launches fold those in the same way, until one slice is left.
#pragma once

#include <cstdint>

#include "cuda/block/reduce.h"
#include "cuda/search/scan.h"

namespace evox_ops::cuda {

inline constexpr int kItemsPerThread = 8;
inline constexpr int kSliceItems = kBlockSize * kItemsPerThread;

// What one thread has of a slice.
template <class T>
using Share = Pack<T, kItemsPerThread>;

// Each query keeps `kept` items.
inline bool takes_slices(const ScanPlan& scan, int64_t candidates, int64_t kept) {
  // With more, the scan has 2^15 threads at work, and reads a candidate once for all of them.
  constexpr int64_t kMostSlots = 128;
  static_assert(kMostSlots < kSliceItems, "slices cannot skip a query's own row");
  // A set has whole warps in the scan, so this many leave most lanes idle however many sets come.
  constexpr int64_t kMostQueriesOfASet = 4;
  const bool are_few = scan.slots() <= kMostSlots || scan.queries_per_set() <= kMostQueriesOfASet;
  // Each launch must leave far fewer items than it read, and all fit in the candidates' room.
  const bool shrinks = kept * larger<int64_t>(scan.queries_per_set(), 4) <= kSliceItems;
  return are_few && shrinks && candidates >= kSliceItems;
}

// The rows that a slot's query is compared with.
template <class T>
struct Comparison {
  Row<T> query;
  PackedRows<T> candidates;

  // Calls `visitor(i, coordinate of candidate rows[i], query's coordinate)`, column by column.
  template <class Visitor>
  EVOX_INLINE void visit(const Share<int32_t>& rows, const Visitor& visitor) const {
    EVOX_NO_UNROLL
    for (int64_t column = 0; column < candidates.columns; ++column) {
      const T coordinate = query[column];
      EVOX_UNROLL
      for (int i = 0; i < kItemsPerThread; ++i) {
        visitor(i, candidates[rows[i]][column], coordinate);
      }
    }
  }
};

// What the previous launch kept: [places][slots].
template <class Item>
struct KeptItems {
  const Item* items;
  int64_t slots;

  EVOX_INLINE Share<Item> operator()(int64_t slot, const Share<int32_t>& places) const {
    return make_pack<kItemsPerThread>([&](int i) { return items[places[i] * slots + slot]; });
  }
};

template <class Source, class Keeper>
struct FoldSlices {
  using Item = typename Keeper::Item;
  using Shared = typename Keeper::Shared;
  static constexpr int kThreads = kBlockSize;

  Source source;
  Keeper keeper;
  Divisor slots;
  int64_t count;
  Item* kept;  // [slices][keeper.count][slots]

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const Divisor::Result split = slots.divide(block.index);
    const int64_t slice = split.quotient;
    const int64_t slot = split.remainder;
    const auto place = [&](int i) { return slice * kSliceItems + (i * kBlockSize + block.thread); };
    const Share<Item> read = source(slot, make_pack<kItemsPerThread>([&](int i) {
                                      return static_cast<int32_t>(smaller(place(i), count - 1));
                                    }));
    const auto items = make_pack<kItemsPerThread>(
        [&](int i) { return place(i) < count ? Item(read[i]) : Keeper::nothing(); });
    keeper(block, items, {kept + slice * keeper.count * slots.value() + slot, slots.value()},
           shared);
  }
};

// Returns what is kept of each slot's `count` items: [keeper.count][slots].
//
// `source(slot, places)` gives the items at some places. `keeper(block, items, target, shared)`
// writes what a block keeps of them, and `Keeper::nothing()` is an item that changes nothing.
template <class Source, class Keeper, class Item = typename Keeper::Item>
Scratch<Item> fold_slices(int64_t slots, int64_t count, const Source& source, Keeper keeper) {
  const int64_t slices = ceil_div(count, kSliceItems);
  Scratch<Item> kept(slices * keeper.count * slots);
  launch_blocks(slices * slots,
                FoldSlices<Source, Keeper>{source, keeper, Divisor(slots), count, kept.data()});
  if (slices == 1) {
    return kept;
  }
  return fold_slices(slots, slices * keeper.count, KeptItems<Item>{kept.data(), slots}, keeper);
}

}  // namespace evox_ops::cuda
