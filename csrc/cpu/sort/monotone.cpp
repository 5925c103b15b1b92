#include "cpu/sort/monotone.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <optional>

namespace evox_ops::cpu {
namespace {

// The depth of a pair of neighbours is the number of leading keys in which they tie.
constexpr size_t kMaxDepth = UINT8_MAX;
// Most lines are not monotone, and their first few pairs show it.
constexpr int64_t kFirstPairs = 64;

struct Pairs {
  int64_t first;
  int64_t count;
};

[[gnu::noinline]] Trends compare_strided(const LineKey& key,
                                         Pairs pairs,
                                         uint8_t* depths,
                                         size_t depth) {
  std::array<uint64_t, kMaxComparedPairs + 1> dense;
  const CopyLoop copy = EVOX_LOOP(copy_loop)(key.element_size);
  copy(dense.data(), {0, 1}, key.data + pairs.first * key.step * key.element_size, {0, key.step},
       {1, pairs.count + 1});
  return key.loops.compare_neighbours(depths, dense.data(), depth, pairs.count);
}

Trends compare(const LineKey& key, Pairs pairs, uint8_t* depths = nullptr, size_t depth = 0) {
  if (key.step != 1) {
    return compare_strided(key, pairs, depths, depth);
  }
  return key.loops.compare_neighbours(depths, key.data + pairs.first * key.element_size, depth,
                                      pairs.count);
}

// A key's trends over a line, up to where it is seen to fall and to do something else too.
Trends survey(const LineKey& key, int64_t pair_count) {
  Trends all{};
  Pairs pairs{0, smaller(pair_count, kFirstPairs)};
  while (pairs.count > 0 && !(all.falls && (all.rises || all.ties))) {
    const Trends some = compare(key, pairs);
    all = {all.rises || some.rises, all.falls || some.falls, all.ties || some.ties};
    pairs.first += pairs.count;
    pairs.count = smaller(kMaxComparedPairs, pair_count - pairs.first);
  }
  return all;
}

void fill_ramp(std::span<int64_t> order, bool falls) {
  const int64_t step = falls ? -1 : 1;
  int64_t index = falls ? std::ssize(order) : -1;
  // Each step fills a cache line, and asks for one that is some way ahead.
  constexpr size_t kLine = 8;
  constexpr size_t kAhead = 256;
  for (; order.size() > kAhead; order = order.subspan(kLine), index += int64_t{kLine} * step) {
    __builtin_prefetch(&order[kAhead]);
    for (size_t i = 0; i < kLine; ++i) {
      order[i] = index + static_cast<int64_t>(i + 1) * step;
    }
  }
  for (int64_t& slot : order) {
    slot = index += step;
  }
}

// By depth. The index counts as one more key, which rises.
struct Directions {
  std::bitset<kMaxDepth + 1> rises;
  std::bitset<kMaxDepth + 1> falls;
};

// Also fills in the depths. Empty if the line is not monotone.
std::optional<Directions> find_directions(std::span<const LineKey> keys,
                                          std::span<uint8_t> depths) {
  Directions directions;
  auto& [rises, falls] = directions;
  for (int64_t first = 0; first < std::ssize(depths); first += kMaxComparedPairs) {
    const Pairs pairs{first, smaller(kMaxComparedPairs, std::ssize(depths) - first)};
    std::fill_n(&depths[first], pairs.count, 0);
    bool ties = true;
    for (size_t depth = 0; depth < keys.size() && ties; ++depth) {
      const Trends trends = compare(keys[depth], pairs, &depths[first], depth);
      rises[depth] = rises[depth] || trends.rises;
      falls[depth] = falls[depth] || trends.falls;
      if (rises[depth] && falls[depth]) {
        return std::nullopt;
      }
      ties = trends.ties;
    }
    rises[keys.size()] = rises[keys.size()] || ties;
  }
  // A key that decides no pair may run either way, and needs no reversal if it follows the last.
  for (size_t depth = 1; depth <= keys.size(); ++depth) {
    falls[depth] = falls[depth] || (falls[depth - 1] && !rises[depth]);
  }
  return directions;
}

// Reverses each run of elements that tie in the first `depth` keys. `line` iterates over their
// slots.
template <class Iterator>
void reverse_runs(const Iterator& line, std::span<const uint8_t> depths, size_t depth) {
  const auto ties = [=](uint8_t pair) { return pair >= depth; };
  auto begin = depths.begin();
  while ((begin = std::find_if(begin, depths.end(), ties)) != depths.end()) {
    const auto end = std::find_if_not(begin, depths.end(), ties);
    std::reverse(line + (begin - depths.begin()), line + (end - depths.begin()) + 1);
    begin = end;
  }
}

[[gnu::noinline]] bool sort_by_reversals(std::span<const LineKey> keys,
                                         std::span<int64_t> order,
                                         std::span<uint8_t> depths) {
  const std::optional<Directions> directions = find_directions(keys, depths);
  if (!directions) {
    return false;
  }
  const auto& falls = directions->falls;
  fill_ramp(order, falls[0]);
  // A reversal turns all later keys round too. The shortest runs go first, while they are still
  // where the depths say.
  for (size_t depth = keys.size(); depth > 0; --depth) {
    if (falls[depth] != falls[depth - 1]) {
      falls[0] ? reverse_runs(order.rbegin(), depths, depth)
               : reverse_runs(order.begin(), depths, depth);
    }
  }
  return true;
}

}  // namespace

bool sort_if_monotone(std::span<const LineKey> keys, std::span<int64_t> order, uint8_t* spare) {
  const int64_t pair_count = std::ssize(order) - 1;
  // Depths are needed only where a key falls and one ties.
  for (size_t depth = 0; depth < keys.size(); ++depth) {
    const Trends trends = survey(keys[depth], pair_count);
    if (depth == 0 && trends.falls && trends.rises) {
      return false;
    }
    if (trends.falls && (trends.ties || depth > 0)) {
      return keys.size() <= kMaxDepth &&
             sort_by_reversals(keys, order, std::span(spare, pair_count));
    }
    if (!trends.ties) {
      fill_ramp(order, trends.falls);
      return true;
    }
  }
  fill_ramp(order, /*falls=*/false);
  return true;
}

}  // namespace evox_ops::cpu
