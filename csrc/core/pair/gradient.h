// The gradients of rolling_pair, in the blocks of core/rolling/spread_gradient.h.
//
// With dx and dy a pair's distances from a window's means, the window passes
// across * dy + of_x * dx to its x, and across * dx + of_y * dy to its y. The two terms cancel as
// the pairs near a line, so V holds float64 whatever the operands' dtype.
#pragma once

#include <cstdint>

#include "core/pair/statistic.h"
#include "core/rolling/spread_gradient.h"

namespace evox_ops {

// How many a row of a block saves.
EVOX_INLINE constexpr int twins_for(int operands) {
  return operands == 1 ? 1 : 3;
}

template <class V>
struct PairSlopes {
  V across{};
  V of_x{};
  V of_y{};

  EVOX_INLINE Point<V> at(const Point<V>& distance) const {
    return {across * distance.y + of_x * distance.x, across * distance.x + of_y * distance.y};
  }
};

// A window without a result passes nothing on.
template <class V>
EVOX_INLINE PairSlopes<V> slopes_of(const PairRule& rule,
                                    const PairSums<V, Unscaled<V>>& sums,
                                    V grad) {
  const auto [xx, yy, xy] = sums.about_means();
  const auto has_numbers = (sums.count >= rule.least) & (xy == xy);
  const auto kept = [&](V divisor, const PairSlopes<V>& slopes) -> PairSlopes<V> {
    const auto passes = has_numbers & (divisor > 0);
    return {passes ? slopes.across : V{}, passes ? slopes.of_x : V{}, passes ? slopes.of_y : V{}};
  };
  switch (rule.statistic) {
    case PairStatistic::kCov:
      return kept(sums.count - rule.correction, {grad / (sums.count - rule.correction)});
    case PairStatistic::kCorr: {
      const V inverse = 1 / square_root(xx * yy);
      const V across = grad * sums.count * inverse;
      const V along = -across * (xy * inverse);
      return kept(xx * yy, {across, along * (yy * inverse), along * (xx * inverse)});
    }
    case PairStatistic::kSlope:
      break;
  }
  const V inverse = 1 / xx;
  const V across = grad * sums.count * inverse;
  return kept(xx, {across, -2 * across * (xy * inverse)});
}

// What some windows pass to a pair that they all hold.
template <class V>
struct PassedToPairs {
  PairSlopes<V> total;
  Point<V> moment;

  EVOX_INLINE void add(const PairSlopes<V>& slopes, const Point<V>& mean) {
    total.across += slopes.across;
    total.of_x += slopes.of_x;
    total.of_y += slopes.of_y;
    // The mean of a window that passes nothing on may be NaN.
    const Point<V> own = slopes.at(mean);
    moment.x += slopes.across != 0 ? own.x : V{};
    moment.y += slopes.across != 0 ? own.y : V{};
  }

  // A distance is not finite for a gap, or where all windows hold an infinity.
  EVOX_INLINE Point<V> to(const Point<V>& pair, const Point<V>& pivot) const {
    const Point<V> distance{pair.x - pivot.x, pair.y - pivot.y};
    const auto counts = distance.x - distance.x == distance.y - distance.y;
    const Point<V> passed = total.at(distance);
    return {counts ? passed.x - moment.x : V{}, counts ? passed.y - moment.y : V{}};
  }
};

// As pass_back. The block's functions take the operand, or the Twin's number, after the row.
template <class V, class Stored, class Block>
EVOX_INLINE auto pass_back_pairs(const Block& block, int64_t window, const PairRule& rule) {
  using State = Moments<V, Unscaled<V>>;
  const auto head_at = [&](int64_t row) { return Point<V>{block.head(row), block.head(row, 1)}; };
  const auto tail_at = [&](int64_t row) { return Point<V>{block.tail(row), block.tail(row, 1)}; };

  State head;
  for (int64_t row = window; row-- > 0;) {
    head.absorb(head_at(row));
    block.saved(row, 0) = {head.sums.count, head.sums.xy};
    block.saved(row, 1) = {head.sums.x, head.sums.y};
    block.saved(row, 2) = {head.sums.xx, head.sums.yy};
  }

  State tail;
  auto is_inexact = V{} != 0;
  for (int64_t row = 0; row < window; ++row) {
    const auto& [count, xy] = block.saved(row, 0);
    const auto& [x, y] = block.saved(row, 1);
    const auto& [xx, yy] = block.saved(row, 2);
    const auto sums = State{head.pivot, {{}, {}, count, x, y, xx, yy, xy}}.joined(tail).sums;
    const PairSlopes<V> slopes = slopes_of(rule, sums, block.grad(row));
    const auto central = sums.about_means();
    is_inexact |=
        (slopes.across != 0) & ((sums.count * sums.xx > central.xx * kMostCancellation<Stored>) |
                                (sums.count * sums.yy > central.yy * kMostCancellation<Stored>));
    // The means are distances from the head's pivot, if the window holds that.
    const V share = 1 / sums.count;
    block.saved(row, 0) = {count, slopes.across};
    block.saved(row, 1) = {slopes.of_x, slopes.of_y};
    block.saved(row, 2) = {sums.x * share, sums.y * share};
    tail.absorb(tail_at(row));
  }

  const auto add = [&](PassedToPairs<V>& passed, int64_t row, const Point<V>& pivot) {
    const auto& [count, across] = block.saved(row, 0);
    const auto& [of_x, of_y] = block.saved(row, 1);
    const auto& [x, y] = block.saved(row, 2);
    const Point<V> gap = head.sums.distance(count > 0, head.pivot, pivot);
    passed.add({across, of_x, of_y}, {x - gap.x, y - gap.y});
  };
  PassedToPairs<V> of_head;
  for (int64_t row = 0; row < window; ++row) {
    add(of_head, row, head.pivot);
    const Point<V> passed = of_head.to(head_at(row), head.pivot);
    block.to_head(row, passed.x);
    block.to_head(row, passed.y, 1);
  }
  PassedToPairs<V> of_tail;
  for (int64_t row = window; row-- > 0;) {
    const Point<V> passed = of_tail.to(tail_at(row), tail.pivot);
    block.to_tail(row, passed.x);
    block.to_tail(row, passed.y, 1);
    add(of_tail, row, tail.pivot);
  }
  return is_inexact | (of_head.total.across - of_head.total.across != 0);
}

}  // namespace evox_ops
