// The gradient of a rolling var or std along one dim: the block scans of the forward pass,
// reversed.
//
// A line is cut into chunks as long as the window. A block is the windows that start in one chunk,
// its head, and end in the next, its tail. A window passes slope * (x - mean) to each of its
// numbers, so an element gets a running sum over the windows of each of its two blocks.
//
// Distances are taken from the number nearest to the cut, which every window that reaches past it
// holds. So nothing outside a window costs it a digit.
#pragma once

#include <cstdint>

#include "core/rolling/statistic.h"

namespace evox_ops {

// The numbers on one side of the cut, from there outwards.
template <class V>
struct Side {
  V pivot{};
  V count{};
  V sum{};
  V squares{};

  EVOX_INLINE void absorb(V x) {
    pivot = count > 0 ? pivot : x;
    const V distance = x == x ? x - pivot : V{};
    count += reducers::count_of(x);
    sum += distance;
    squares += distance * distance;
  }
};

// What some windows pass to an element that they all hold, if their slopes are finite.
template <class V>
struct Slopes {
  V total{};
  V moment{};

  EVOX_INLINE void add(V slope, V mean) {
    total += slope;
    moment += slope * mean;
  }
  EVOX_INLINE V at(V distance) const {
    return distance * total - moment;
  }
};

template <class V>
using Twin = reducers::Pair<V, V>;

template <class T>
class SpreadRule {
 public:
  EVOX_INLINE explicit SpreadRule(const Rolling& rolling)
      : least_(static_cast<T>(larger<int64_t>(rolling.min_count, 1))),
        correction_(static_cast<T>(rolling.correction)),
        takes_root_(rolling.statistic == Statistic::kStd),
        flat_(takes_root_ ? 0 : kLowest<T>) {}

  // `squares` is the count times their sum about the mean, and NaN if the window holds an infinity.
  // Such a window passes nothing on unless it is given a number other than 0. A std of 0 never
  // does.
  template <class V>
  EVOX_INLINE V slope(V grad, V count, V squares) const {
    const V freedom = count - correction_;
    const V divisor = takes_root_ ? square_root(freedom * count * squares)
                                  : freedom * count / 2 + (squares - squares);
    const auto passes = (squares > flat_) | ((squares != squares) & (wrapping_abs(grad) > 0));
    return ((count >= least_) & (freedom > 0) & passes) ? grad * count / divisor : V{};
  }

 private:
  T least_;
  T correction_;
  bool takes_root_;
  T flat_;  // the squares that pass nothing on
};

// How far the squares about a pivot may exceed those about the mean, for results of a type. Only a
// window of more positions can pass it, with an outlier at its cut.
template <class Stored>
inline constexpr float kMostCancellation = sizeof(Stored) == sizeof(double) ? 1024 : 65536;

// Runs one block, whose rows count from the start of the head or of the tail:
//   head(row), tail(row)       the elements, or NaN
//   grad(row)                  of the window that starts at that row of the head, or 0
//   saved(row)                 room for a Twin<V>
//   to_head(row, V), to_tail   what the block passes to an element; the tail's come last
// Returns the lanes in which digits were lost, or a slope was not finite.
template <class V, class Stored, class Sums, class Block>
EVOX_INLINE auto pass_back(const Block& block, int64_t window, SpreadRule<Element<V>> rule) {
  const auto passed = [](const Sums& sums, V x, V pivot) {
    // Every window of an infinite distance has the slope 0 or NaN.
    const V distance = x - pivot;
    const V result = sums.at(wrapping_abs(distance) < kHighest<Element<V>> ? distance : V{});
    return x == x ? result : V{};
  };
  const auto add = [](Sums& sums, const Twin<V>& saved, V gap) {
    sums.add(saved.value, saved.value == 0 ? V{} : saved.extra - gap);
  };

  Side<V> head;
  for (int64_t row = window; row-- > 0;) {
    head.absorb(block.head(row));
    block.saved(row) = {head.sum, head.squares};
  }

  // The roots and divisions have a loop of their own, so that more of them are under way at once.
  Side<V> tail;
  auto is_inexact = V{} != 0;
  for (int64_t row = 0; row < window; ++row) {
    Twin<V>& saved = block.saved(row);
    const V gap = head.count * tail.count > 0 ? tail.pivot - head.pivot : V{};
    const V count = head.count + tail.count;
    const V moved = tail.sum + tail.count * gap;
    const V sum = saved.value + moved;
    const V about_pivot = (saved.extra + tail.squares + gap * (tail.sum + moved)) * count;
    const V about_mean = about_pivot - sum * sum;
    const V slope = rule.slope(block.grad(row), count, about_mean);
    is_inexact |= (slope != 0) & (about_pivot > about_mean * kMostCancellation<Stored>);
    // The mean is a distance from the head's pivot, if the window holds that.
    saved = {slope, sum / count};
    head.count -= reducers::count_of(block.head(row));
    tail.absorb(block.tail(row));
  }

  Sums of_head;
  for (int64_t row = 0; row < window; ++row) {
    add(of_head, block.saved(row), V{});
    block.to_head(row, passed(of_head, block.head(row), head.pivot));
  }
  Sums of_tail;
  V gap{};
  for (int64_t row = window; row-- > 0;) {
    block.to_tail(row, passed(of_tail, block.tail(row), tail.pivot));
    const V x = block.head(row);
    gap = x == x ? tail.pivot - head.pivot : gap;
    add(of_tail, block.saved(row), gap);
  }
  return is_inexact | (of_head.total - of_head.total != 0);
}

}  // namespace evox_ops
