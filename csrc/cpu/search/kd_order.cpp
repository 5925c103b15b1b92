#include "cpu/search/kd_order.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "cpu/base/runtime.h"
#include "cpu/search/tiles.h"

namespace evox_ops::cpu {
namespace {

// A member's place in its list, below the leading bits of a coordinate. No two are equal.
using Entry = uint64_t;

// A split judges the columns by about this many points.
constexpr int64_t kSampleSize = 16;
// A cell of this many points is worth a thread.
constexpr int64_t kPointsPerThread = 4096;

template <class T>
T median(T a, T b, T c) {
  return larger(smaller(a, b), smaller(larger(a, b), c));
}

// Moves the `count` lowest entries to the front. It is a quickselect with no branch on the data.
void select_lowest(std::span<Entry> entries, size_t count) {
  for (auto rounds = 2 * std::bit_width(entries.size()); count > 0 && count < entries.size();) {
    const size_t size = entries.size();
    if (size == 2 || rounds-- == 0) {
      std::nth_element(entries.begin(), entries.begin() + static_cast<ptrdiff_t>(count),
                       entries.end());
      return;
    }
    const Entry pivot = median(entries[size / 4], entries[size / 2], entries[size * 3 / 4]);
    size_t lower = 0;
    for (Entry& slot : entries) {
      const Entry entry = slot;
      slot = entries[lower];
      entries[lower] = entry;
      lower += static_cast<size_t>(entry < pivot);
    }
    entries = count <= lower ? entries.first(lower) : entries.subspan(lower);
    count -= count <= lower ? 0 : lower;
  }
}

struct Cell {
  std::span<Entry> entries;
  int64_t last_column;  // of the split that made it
};

template <class T>
class Splitter {
 public:
  Splitter(Rows<T> points, int64_t columns, std::span<const int32_t> members, Split split)
      : points_(points), columns_(columns), members_(members), split_(split) {}

  // The cut leaves whole subtrees on its lower side.
  std::pair<Cell, Cell> halve(Cell cell) const {
    const std::span<Entry> entries = cell.entries;
    const int64_t column = choose_column(cell);
    // Measured from a typical point, the leading bits tell even a tight cluster's points apart.
    const double middle = median(at(entries.front(), column), at(entries.back(), column),
                                 at(entries[entries.size() / 2], column));
    const double origin = std::isfinite(middle) ? middle : 0;
    for (Entry& entry : entries) {
      const auto bits = bit_cast<int64_t>(at(entry, column) - origin);
      const auto ascending = static_cast<Entry>(bits ^ ((bits >> 63) | INT64_MIN));
      entry = (ascending & ~Entry{UINT32_MAX}) | (entry & UINT32_MAX);
    }
    int64_t subtree = kTileEntries;
    while (subtree * kTileEntries < std::ssize(entries)) {
      subtree *= kTileEntries;
    }
    const auto lower = static_cast<size_t>(ceil_div(std::ssize(entries), subtree) / 2 * subtree);
    select_lowest(entries, lower);
    return {{entries.first(lower), column}, {entries.subspan(lower), column}};
  }

  // Into parts of at most `size` entries, which it lists if `parts` is not null.
  [[gnu::noinline]] void split(Cell cell, int64_t size, std::vector<Cell>* parts) const {
    while (std::ssize(cell.entries) > size) {
      const auto [lower, upper] = halve(cell);
      split(lower, size, parts);
      cell = upper;
    }
    if (parts != nullptr) {
      parts->push_back(cell);
    }
  }

 private:
  Row<T> row_of(Entry entry) const {
    return points_[members_[entry & UINT32_MAX]];
  }

  double at(Entry entry, int64_t column) const {
    return static_cast<double>(row_of(entry)[column]);
  }

  int64_t choose_column(Cell cell) const {
    const int64_t size = std::ssize(cell.entries);
    Row<T> sample[kSampleSize];
    for (int64_t i = 0; i < kSampleSize; ++i) {
      sample[i] = row_of(cell.entries[i * size / kSampleSize]);
    }
    int64_t best = cell.last_column + 1 < columns_ ? cell.last_column + 1 : 0;
    double widest = 0;
    for (int64_t tried = 0, column = best; tried < columns_; ++tried) {
      T low = kHighest<T>;
      T high = kLowest<T>;
      for (const Row<T>& row : sample) {
        low = smaller(low, row[column]);
        high = larger(high, row[column]);
      }
      const double width = static_cast<double>(high) - static_cast<double>(low);
      if (split_ == Split::kInTurn && width > 0) {
        return column;
      }
      best = width > widest ? column : best;
      widest = larger(widest, width);
      column = column + 1 < columns_ ? column + 1 : 0;
    }
    return best;
  }

  Rows<T> points_;
  int64_t columns_;
  std::span<const int32_t> members_;
  Split split_;
};

}  // namespace

template <class T>
std::vector<int32_t> assign_tiles(Rows<T> points,
                                  int64_t columns,
                                  std::span<const int32_t> members,
                                  Split split) {
  const Splitter<T> splitter(points, columns, members, split);
  std::vector<Entry> entries(members.size());
  std::iota(entries.begin(), entries.end(), 0);
  // The first splits make enough cells for the threads to share evenly.
  std::vector<Cell> cells;
  splitter.split({entries, -1},
                 larger(kPointsPerThread, std::ssize(members) / (4 * thread_count())), &cells);
  parallel_for(std::ssize(cells), 1, [&](int64_t begin, int64_t end) {
    for (int64_t cell = begin; cell < end; ++cell) {
      splitter.split(cells[cell], kTileEntries, nullptr);
    }
  });
  std::vector<int32_t> tiles(members.size());
  for (int64_t place = 0; place < std::ssize(entries); ++place) {
    tiles[entries[place] & UINT32_MAX] = static_cast<int32_t>(place / kTileEntries);
  }
  return tiles;
}

double scan_to_order_ratio(int64_t queries, int64_t members, int64_t columns) {
  // Both in cycles for each member.
  const double scan =
      static_cast<double>(queries) * static_cast<double>(columns + 3) / kTileEntries;
  const double order = 15 * std::log2(static_cast<double>(members) / kTileEntries) +
                       3 * static_cast<double>(columns);
  return members > 4 * kTileEntries ? scan / order : 0;
}

template std::vector<int32_t> assign_tiles(Rows<float>, int64_t, std::span<const int32_t>, Split);
template std::vector<int32_t> assign_tiles(Rows<double>, int64_t, std::span<const int32_t>, Split);
template std::vector<int32_t> assign_tiles(Rows<int64_t>, int64_t, std::span<const int32_t>, Split);

}  // namespace evox_ops::cpu
