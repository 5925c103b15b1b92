// With more objectives, a front's members are scanned for one that dominates the point. The scan
// reads a byte per cost, its level, and compares the keys of only the members that pass. A large
// front is halved by one bit of one level after another, so that a scan can skip the higher halves.

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "cpu/base/runtime.h"
#include "cpu/pareto/fronts.h"
#include "cpu/pareto/loops.h"
#include "cpu/pareto/places.h"

namespace evox_ops::cpu {
namespace {

// Smaller fronts have no tile, which would take more memory than their points do.
constexpr int64_t kMinTiledMembers = 4;
constexpr int64_t kMaxCellMembers = 8 * kTileSize;
constexpr int kLevelBits = 7;
// Threads take a wave of this many points at a time, once there are enough earlier ones to scan.
constexpr int64_t kWave = 256;
constexpr int64_t kMinPointsBeforeWaves = 4096;

// Levels are quantiles, so whatever the costs, few points share one. Of two points with equal costs
// the earlier, which alone might dominate, never has the higher level.
auto level_of_place(int64_t count) {
  const uint64_t scale = (uint64_t{kNoMember} << 32U) / count;
  return [=](int64_t place) { return static_cast<uint8_t>(place * scale >> 32U); };
}

class Fronts {
 public:
  Fronts(SortedPoints points, const uint8_t* levels)
      : points_(points), width_(points.objectives - 1), levels_(levels) {}

  int32_t count() const {
    return static_cast<int32_t>(fronts_.size());
  }

  int64_t size_of_largest() const {
    return size_of_largest_;
  }

  // Room for a point's levels, for one thread.
  std::vector<uint32_t> make_probe() const {
    return std::vector<uint32_t>(width_);
  }

  // The first front from `lowest` on in which no point from `since` on dominates `point`.
  int32_t find(int64_t point, std::span<uint32_t> probe, int32_t lowest, int64_t since) const {
    for (int64_t column = 0; column < width_; ++column) {
      probe[column] = level(point, column) * 0x01010101U;
    }
    const DominanceQuery query{points_, point, probe.data()};
    const auto found = std::partition_point(
        fronts_.begin() + lowest, fronts_.end(),
        [&](const Front& front) { return dominates(&cells_[front.root], query, since); });
    return static_cast<int32_t>(found - fronts_.begin());
  }

  void add(int64_t point, int32_t rank) {
    if (rank == count()) {
      fronts_.push_back({std::ssize(cells_), 0});
      cells_.emplace_back();
    }
    size_of_largest_ = larger(size_of_largest_, ++fronts_[rank].size);
    int64_t cell = fronts_[rank].root;
    int64_t depth = 0;
    for (; cells_[cell].low != 0; ++depth) {
      cells_[cell].latest = static_cast<int32_t>(point);
      cell = half_for(cells_[cell], point);
    }
    append(cells_[cell], point);
    if (std::ssize(cells_[cell].members) >= kMaxCellMembers && depth < kLevelBits * width_) {
      halve(cell, depth);
    }
  }

 private:
  // It has members, or else two halves.
  struct Cell {
    std::vector<int32_t> members;
    std::vector<TileRow> tiles;
    int32_t latest = -1;
    int32_t low = 0;  // the high half comes next
    int32_t column = 0;
    uint8_t lowest_high_level = 0;
  };

  struct Front {
    int64_t root;
    int64_t size;
  };

  int64_t half_for(const Cell& cell, int64_t point) const {
    return cell.low + (level(point, cell.column) >= cell.lowest_high_level ? 1 : 0);
  }

  bool dominates(const Cell* cell, const DominanceQuery& query, int64_t since) const {
    for (; cell->latest >= since && cell->low != 0; cell = &cells_[cell->low]) {
      if (static_cast<uint8_t>(query.levels[cell->column]) >= cell->lowest_high_level &&
          dominates(&cells_[cell->low + 1], query, since)) {
        return true;
      }
    }
    if (cell->latest < since) {
      return false;
    }
    const std::vector<int32_t>& members = cell->members;
    if (cell->tiles.empty()) {
      return std::any_of(members.begin(), members.end(),
                         [&](int32_t member) { return query.is_dominated_by(member); });
    }
    const int64_t skipped =
        since == 0 ? 0 : count_leading(members, [&](int32_t member) { return member < since; });
    return scan_(query, cell->tiles.data(), members.data(), skipped / kTileSize,
                 ceil_div(std::ssize(members), kTileSize));
  }

  void append(Cell& cell, int64_t point) const {
    cell.latest = cell.members.emplace_back(static_cast<int32_t>(point));
    const int64_t size = std::ssize(cell.members);
    if (size < kMinTiledMembers) {
      return;
    }
    const int64_t first_new = cell.tiles.empty() ? 0 : size - 1;
    cell.tiles.resize(ceil_div(size, kTileSize) * width_, TileRow::vacant());
    for (int64_t i = first_new; i < size; ++i) {
      for (int64_t column = 0; column < width_; ++column) {
        cell.tiles[i / kTileSize * width_ + column].levels[i % kTileSize] =
            level(cell.members[i], column);
      }
    }
  }

  // The members agree in that column's higher bits.
  void halve(int64_t number, int64_t depth) {
    cells_.resize(cells_.size() + 2);
    Cell& cell = cells_[number];
    const std::vector<int32_t> members = std::exchange(cell.members, {});
    cell.tiles = std::vector<TileRow>();
    cell.low = static_cast<int32_t>(cells_.size() - 2);
    cell.column = static_cast<int32_t>(depth % width_);
    const int64_t bit = kLevelBits - 1 - depth / width_;
    cell.lowest_high_level = (level(members[0], cell.column) >> bit | 1) << bit;
    for (const int32_t member : members) {
      append(cells_[half_for(cell, member)], member);
    }
  }

  uint8_t level(int64_t point, int64_t column) const {
    return levels_[column * points_.count + point];
  }

  SortedPoints points_;
  int64_t width_;
  const uint8_t* levels_;
  DominanceScan scan_ = EVOX_LOOP(dominance_scan)();
  std::vector<Cell> cells_;
  std::vector<Front> fronts_;
  int64_t size_of_largest_ = 0;
};

// Ranks points from 0 on until `should_stop(points_left)`, and returns how many.
template <class ShouldStop>
int64_t scan_until(SortedPoints points,
                   Fronts& fronts,
                   int32_t* ranks,
                   const ShouldStop& should_stop) {
  std::vector<uint32_t> probe = fronts.make_probe();
  const bool has_threads = thread_count() > 1;
  int64_t first = 0;
  while (first < points.count && !should_stop(points.count - first)) {
    const int64_t size = std::min(kWave, points.count - first);
    // Threads rank a wave against the earlier points. Only its own points can then raise a rank.
    const bool is_shared = has_threads && first >= kMinPointsBeforeWaves;
    if (is_shared) {
      parallel_for(size, 1, [&](int64_t begin, int64_t end) {
        std::vector<uint32_t> own_probe = fronts.make_probe();
        for (int64_t point = first + begin; point < first + end; ++point) {
          ranks[point] = fronts.find(point, own_probe, 0, 0);
        }
      });
    }
    for (int64_t point = first; point < first + size; ++point) {
      ranks[point] = fronts.find(point, probe, is_shared ? ranks[point] : 0, is_shared ? first : 0);
      fronts.add(point, ranks[point]);
    }
    first += size;
  }
  return first;
}

}  // namespace

int32_t rank_by_scan(SortedPoints points, int32_t first_rank, int32_t* ranks) {
  const Scratch levels(points.count * (points.objectives - 1));
  find_places(points, levels.data<uint8_t>(), level_of_place(points.count));
  Fronts fronts(points, levels.data<uint8_t>());
  scan_until(points, fronts, ranks, [](int64_t) { return false; });
  std::for_each(ranks, ranks + points.count, [=](int32_t& rank) { rank += first_rank; });
  return first_rank + fronts.count();
}

int64_t scan_small_fronts(SortedPoints points, const int32_t* places, int32_t* ranks) {
  const int64_t costs = points.count * (points.objectives - 1);
  const Scratch levels(costs);
  std::transform(places, places + costs, levels.data<uint8_t>(), level_of_place(points.count));
  Fronts fronts(points, levels.data<uint8_t>());
  return scan_until(points, fronts, ranks, [&](int64_t points_left) {
    return is_tree_faster(fronts.size_of_largest(), fronts.count(), points_left);
  });
}

}  // namespace evox_ops::cpu
