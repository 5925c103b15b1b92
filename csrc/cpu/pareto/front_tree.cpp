// With four objectives, a point's rank is one past the highest in the box below it in the last
// three. All points have slots in one tree, in Z-order, and are added as the sweep passes them. A
// search skips each subtree that lies outside the box, or whose ranks are too low to matter.

#include <algorithm>
#include <vector>

#include "cpu/base/runtime.h"
#include "cpu/pareto/fronts.h"
#include "cpu/pareto/loops.h"
#include "cpu/pareto/places.h"

namespace evox_ops::cpu {
namespace {

constexpr int kBitsPerAxis = 64 / kTreeAxes;
// Threads take a wave of this many points at a time.
constexpr int64_t kWave = 256;

// Moves bit i to bit 3i, for the lowest 21.
uint64_t spread_bits(uint64_t bits) {
  bits = (bits | bits << 32U) & 0x001f00000000ffffU;
  bits = (bits | bits << 16U) & 0x001f0000ff0000ffU;
  bits = (bits | bits << 8U) & 0x100f00f00f00f00fU;
  bits = (bits | bits << 4U) & 0x10c30c30c30c30c3U;
  return (bits | bits << 2U) & 0x1249249249249249U;
}

// Places are spread evenly along each axis, so whatever the costs, a box's faces cut few leaves.
void find_slots(const int32_t* places, int64_t count, int32_t* slots) {
  const Scratch memory(2 * count * int64_t{sizeof(uint64_t)});
  auto* order = memory.data<int64_t>();
  auto* codes = memory.data<uint64_t>() + count;
  const uint64_t scale = (uint64_t{1} << (32 + kBitsPerAxis)) / count;
  for (int64_t point = 0; point < count; ++point) {
    uint64_t code = 0;
    for (int axis = 0; axis < kTreeAxes; ++axis) {
      code = code << 1U | spread_bits(places[axis * count + point] * scale >> 32U);
    }
    codes[point] = code;
  }
  std::vector<LineKey> key{line_key(DType::kUInt64, 1)};
  key[0].data = reinterpret_cast<const std::byte*>(codes);
  LineSorter(key, count).sort(order);
  for (int32_t slot = 0; slot < count; ++slot) {
    slots[order[slot]] = slot;
  }
}

// Gives the tree empty levels for `count` points, and returns their memory.
Scratch make_levels(RankTree& tree, int64_t count) {
  std::vector<int64_t> starts{0};
  do {
    count = ceil_div(count, kFanOut);
    starts.push_back(starts.back() + count);
  } while (count > 1);

  TreeNode vacant{};
  for (auto& places : vacant.lowest_places) {
    std::fill_n(places, kFanOut, INT32_MAX);
  }
  Scratch memory;
  auto* nodes = memory.reserve<TreeNode>(starts.back());
  std::fill_n(nodes, starts.back(), vacant);
  tree.height = static_cast<int>(starts.size()) - 1;
  for (int level = 0; level < tree.height; ++level) {
    tree.levels[level] = nodes + starts[level];
  }
  return memory;
}

// Goes on from the first `ranked` points.
void search_tree(const int32_t* places, int64_t count, int64_t ranked, int32_t* ranks) {
  Scratch memory;
  auto* slots = memory.reserve<int32_t>(count);
  find_slots(places, count, slots);
  RankTree tree{{}, 0, {places, places + count, places + 2 * count}, slots, ranks};
  const Scratch nodes = make_levels(tree, count);

  const TreeLoops loops = EVOX_LOOP(tree_loops)();
  loops.add(tree, 0, ranked);
  if (thread_count() == 1) {
    loops.rank_and_add(tree, ranked, count);
    return;
  }
  for (int64_t first = ranked; first < count; first += kWave) {
    const int64_t size = std::min(kWave, count - first);
    parallel_for(size, 1,
                 [&](int64_t begin, int64_t end) { loops.rank(tree, first + begin, first + end); });
    loops.settle(tree, first, first + size);
    loops.add(tree, first, first + size);
  }
}

}  // namespace

int32_t rank_by_tree(SortedPoints points, int32_t first_rank, int32_t* ranks) {
  Scratch memory;
  auto* places = memory.reserve<int32_t>(kTreeAxes * points.count);
  find_places(points, places, [](int64_t place) { return static_cast<int32_t>(place); });
  const int64_t ranked = scan_small_fronts(points, places, ranks);
  if (ranked < points.count) {
    search_tree(places, points.count, ranked, ranks);
  }
  int32_t past = first_rank;
  for (int64_t point = 0; point < points.count; ++point) {
    ranks[point] += first_rank;
    past = larger(past, ranks[point] + 1);
  }
  return past;
}

}  // namespace evox_ops::cpu
