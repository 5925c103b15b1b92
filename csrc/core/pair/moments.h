// The state of some pairs of numbers, in float64: sums of their distances from a pivot, and of the
// products of those.
//
// The pivot is one of the pairs, or the mean of many. So no level costs a digit, constant data
// gives exactly 0, and taking in a pair needs no division. An outlier as the pivot costs up to a
// factor of the count, so a state takes in only a few hundred pairs, and larger ones are merged.
#pragma once

#include "core/pair/scale.h"

namespace evox_ops {

template <class V>
struct Point {
  V x{};
  V y{};
};

template <class V>
struct Products {
  V xx;
  V yy;
  V xy;
};

// `Scale` is Scaled<V> or Unscaled<V>.
template <class V, class Scale>
struct PairSums {
  // They come first, where empty ones take no room.
  [[no_unique_address]] Scale of_x;
  [[no_unique_address]] Scale of_y;
  V count{};
  V x{};
  V y{};
  V xx{};
  V yy{};
  V xy{};

  // Makes room for numbers of these scales too.
  EVOX_INLINE void widen(Scale other_x, Scale other_y) {
    const Scale new_x = of_x.shared_with(other_x);
    const Scale new_y = of_y.shared_with(other_y);
    const Scale by_x = new_x.over(of_x);
    const Scale by_y = new_y.over(of_y);
    x = by_x.times(x);
    y = by_y.times(y);
    xx = by_x.times(by_x.times(xx));
    yy = by_y.times(by_y.times(yy));
    xy = by_x.times(by_y.times(xy));
    of_x = new_x;
    of_y = new_y;
  }

  template <class Mask>
  EVOX_INLINE Point<V> distance(Mask counts, const Point<V>& from, const Point<V>& to) const {
    return {counts ? of_x.times(to.x) - of_x.times(from.x) : V{},
            counts ? of_y.times(to.y) - of_y.times(from.y) : V{}};
  }

  // The count times the sums about the means. An infinity makes `xy` NaN.
  EVOX_INLINE Products<V> about_means() const {
    return {count * xx - x * x, count * yy - y * y, count * xy - x * y + (x - x) + (y - y)};
  }

  // Takes in other sums, whose pivot is `theirs`.
  EVOX_INLINE void add(const Point<V>& pivot, PairSums other, const Point<V>& theirs) {
    widen(other.of_x, other.of_y);
    other.widen(of_x, of_y);
    const Point<V> gap = distance(other.count > 0, pivot, theirs);
    const Point<V> moved{other.x + other.count * gap.x, other.y + other.count * gap.y};
    count += other.count;
    x += moved.x;
    y += moved.y;
    xx += other.xx + gap.x * (other.x + moved.x);
    yy += other.yy + gap.y * (other.y + moved.y);
    xy += other.xy + gap.x * other.y + gap.y * moved.x;
  }
};

template <class V, class Scale>
struct Moments {
  using Sums = PairSums<V, Scale>;

  Point<V> pivot;  // it means nothing while the count is 0
  Sums sums;

  // Skips a pair that has a NaN.
  EVOX_INLINE void absorb(const Point<V>& pair) {
    const auto counts = (pair.x == pair.x) & (pair.y == pair.y);
    pivot = pivot_or(pair);
    sums.widen(Scale::of(counts ? pair.x : V{}), Scale::of(counts ? pair.y : V{}));
    const auto [x, y] = sums.distance(counts, pivot, pair);
    sums.count = counts ? sums.count + 1 : sums.count;
    sums.x += x;
    sums.y += y;
    sums.xx += x * x;
    sums.yy += y * y;
    sums.xy += x * y;
  }

  // About this pivot, if there is one.
  EVOX_INLINE Moments joined(const Moments& other) const {
    Moments both = *this;
    both.pivot = pivot_or(other.pivot);
    both.sums.add(both.pivot, other.sums, other.pivot);
    return both;
  }

  // About the mean, so that any number of merges keeps the digits.
  EVOX_INLINE Moments merged(const Moments& other) const {
    const auto [start, total] = joined(other);
    Moments both{{total.of_x.inverse().times(total.of_x.times(start.x) + total.x / total.count),
                  total.of_y.inverse().times(total.of_y.times(start.y) + total.y / total.count)},
                 {}};
    both.sums.widen(total.of_x, total.of_y);
    both.sums.add(both.pivot, sums, pivot);
    both.sums.add(both.pivot, other.sums, other.pivot);
    return both;
  }

 private:
  EVOX_INLINE Point<V> pivot_or(const Point<V>& other) const {
    return {sums.count > 0 ? pivot.x : other.x, sums.count > 0 ? pivot.y : other.y};
  }
};

}  // namespace evox_ops
