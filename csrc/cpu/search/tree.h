// Builds the tiles that tiles.h describes.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "core/search/rows.h"
#include "cpu/base/runtime.h"
#include "cpu/search/kd_order.h"
#include "cpu/search/tiles.h"

namespace evox_ops::cpu {

// It keeps its memory from one set of points to the next.
template <class T>
class Tree {
 public:
  // Makes level 0 from `members`, which are ascending rows of `points`, with `convert` applied to
  // each coordinate. Without a `split` they stay in their order. There is always a tile.
  template <class Stored, class Convert>
  void set_points(Rows<Stored> points,
                  int64_t columns,
                  std::span<const int32_t> members,
                  std::optional<Split> split,
                  const Convert& convert) {
    view_.columns = columns;
    view_.top = 0;
    entries_[0] = std::ssize(members);
    const Level level = allocate(0);
    const auto put = [&](int64_t entry, int32_t member) {
      const Row<Stored> row = points[member];
      T* target = level.low + start_of(entry);
      for (int64_t column = 0; column < columns; ++column) {
        target[column * kTileEntries] = convert(row[column]);
      }
      level.first_row[entry] = member;
    };
    if (!split) {
      parallel_for(entries_[0], ceil_div(kGrainElements, columns), [&](int64_t begin, int64_t end) {
        for (int64_t entry = begin; entry < end; ++entry) {
          put(entry, members[entry]);
        }
      });
      return;
    }
    const std::vector<int32_t> tiles = assign_tiles(points, columns, members, *split);
    std::vector<uint8_t> filled(view_.levels[0].tiles);
    for (size_t i = 0; i < members.size(); ++i) {
      put(tiles[i] * kTileEntries + filled[tiles[i]]++, members[i]);
    }
  }

  // Adds levels, and at least one, until one tile covers all.
  void add_boxes() {
    while (view_.top == 0 || view_.levels[view_.top].tiles > 1) {
      const TreeLevel below = view_.levels[view_.top];
      const int64_t entries_below = entries_[view_.top];
      entries_[++view_.top] = below.tiles;
      const Level level = allocate(view_.top);
      for (int64_t tile = 0; tile < below.tiles; ++tile) {
        bound(below, tile, smaller(kTileEntries, entries_below - tile * kTileEntries), level);
      }
    }
  }

  const TreeView& view() const {
    return view_;
  }

  // The row of each point, tile after tile.
  std::span<const RowNumber<T>> rows() const {
    return {static_cast<const RowNumber<T>*>(view_.levels[0].first_row),
            static_cast<size_t>(entries_[0])};
  }

 private:
  struct Level {
    T* low;
    T* high;
    RowNumber<T>* first_row;
  };

  // Where an entry's first column is.
  int64_t start_of(int64_t entry) const {
    return entry / kTileEntries * view_.columns * kTileEntries + entry % kTileEntries;
  }

  // Also fills up the last tile.
  Level allocate(int height) {
    const int64_t tiles = larger<int64_t>(ceil_div(entries_[height], kTileEntries), 1);
    const int64_t tile_size = view_.columns * kTileEntries;
    const int64_t corners = height == 0 ? 1 : 2;
    T* low = memory_[height].template reserve<T>(tiles * (corners * tile_size + kTileEntries));
    T* high = low + (corners - 1) * tiles * tile_size;
    auto* first_row = reinterpret_cast<RowNumber<T>*>(high + tiles * tile_size);
    std::fill_n(high + (tiles - 1) * tile_size, tile_size, kLowest<T>);
    std::fill_n(low + (tiles - 1) * tile_size, tile_size, kHighest<T>);
    std::fill_n(first_row + (tiles - 1) * kTileEntries, kTileEntries, INT32_MAX);
    view_.levels[height] = {tiles, low, high, first_row};
    return {low, high, first_row};
  }

  // Puts the box around the first `count` entries of a tile into the level above.
  void bound(const TreeLevel& below, int64_t tile, int64_t count, const Level& above) const {
    const int64_t source = start_of(tile * kTileEntries);
    const T* lows = static_cast<const T*>(below.low) + source;
    const T* highs = static_cast<const T*>(below.high) + source;
    const int64_t target = start_of(tile);
    for (int64_t at = 0; at < view_.columns * kTileEntries; at += kTileEntries) {
      T low = lows[at];
      T high = highs[at];
      for (int64_t entry = 1; entry < count; ++entry) {
        low = smaller(low, lows[at + entry]);
        high = larger(high, highs[at + entry]);
      }
      above.low[target + at] = low;
      above.high[target + at] = high;
    }
    const auto* rows = static_cast<const RowNumber<T>*>(below.first_row) + tile * kTileEntries;
    above.first_row[tile] = *std::min_element(rows, rows + count);
  }

  TreeView view_{};
  int64_t entries_[kMaxTreeLevels]{};
  Scratch memory_[kMaxTreeLevels];
};

}  // namespace evox_ops::cpu
