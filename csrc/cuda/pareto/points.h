// Points as rows of keys, and which of them dominate which.
#pragma once

#include <cstdint>

#include "cuda/pareto/point_sets.h"

namespace evox_ops::cuda {

// One bit for each of kWarpSize consecutive points.
using PointBits = uint32_t;

// Each row's violation key. With nan_last, a NaN in its costs counts too.
class Violations {
 public:
  Violations(const ParetoCall& call, const RankOptions& options)
      : costs_(call.costs),
        set_size_(call.points),
        objectives_(call.objectives),
        nan_last_(options.nan_last) {
    given_.add(options.violations.value_or(Input{nullptr, DType::kBool, Dims(2)}),
               {call.sets, call.points}, {call.points, 1});
  }

  EVOX_INLINE uint64_t key(int64_t set, int64_t row) const {
    uint64_t key = given_.map(0, set * set_size_ + row,
                              [&](auto x) { return violation_key(x, nan_last_); })[0];
    for (int64_t objective = 0; nan_last_ && objective < objectives_; ++objective) {
      visit_stored(costs_.dtype(), [&]<class T>() {
        key = is_nan(costs_.at<T>(set, row, objective)) ? kFailed : key;
      });
    }
    return key;
  }

  EVOX_INLINE const Costs& costs() const {
    return costs_;
  }

 private:
  Costs costs_;
  int64_t set_size_;
  int64_t objectives_;
  bool nan_last_;
  Operands<1> given_;
};

struct Comparison {
  PointBits lower = 0;
  PointBits higher = 0;
};

// Marks which of kWarpSize keys are below and above `own`. All lanes of a warp read the same ones.
template <class Key>
EVOX_INLINE void compare(const Key* others, Key own, Comparison& bits) {
  constexpr int kLanes = kLanesPerAccess<Key>;
  // More keys in flight would not fit the registers of a whole tile's threads.
  EVOX_UNROLL_BY(8)
  for (int first = 0; first < kWarpSize; first += kLanes) {
    const auto keys = *reinterpret_cast<const Pack<Key, kLanes>*>(others + first);
    EVOX_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      if (keys[lane] < own) {
        bits.lower |= 1U << (first + lane);
      }
      if (keys[lane] > own) {
        bits.higher |= 1U << (first + lane);
      }
    }
  }
}

// The points of all sets, numbered set after set. Each set is padded to whole warps.
template <class Key>
struct Points {
  Key* keys;             // a row per objective
  uint64_t* violations;  // null if all are feasible
  // Whether a NaN keeps the point's objectives from counting.
  bool* has_nan;
  int64_t count;
  int64_t objectives;

  // A negative row is padding. Like a row with a NaN it gets the highest keys, so that it dominates
  // nothing.
  EVOX_INLINE void fill(int64_t point, const Violations& source, int64_t set, int64_t row) const {
    bool found_nan = row < 0;
    if (violations != nullptr) {
      violations[point] = row < 0 ? kFailed : source.key(set, row);
      found_nan = violations[point] == kFailed;
    }
    for (int64_t objective = 0; !found_nan && objective < objectives; ++objective) {
      visit_stored(source.costs().dtype(), [&]<class T>() {
        const T cost = source.costs().at<T>(set, row, objective);
        found_nan = is_nan(cost);
        keys[objective * count + point] = static_cast<Key>(sort_key(cost));
      });
    }
    for (int64_t objective = 0; found_nan && objective < objectives; ++objective) {
      keys[objective * count + point] = kHighest<Key>;
    }
    has_nan[point] = found_nan;
  }

  // Which of the points from `first` on, a multiple of kWarpSize, dominate `point`.
  EVOX_INLINE PointBits dominators(int64_t point, int64_t first) const {
    Comparison by_violation;
    if (violations != nullptr) {
      compare(violations + first, violations[point], by_violation);
    }
    Comparison by_costs{0, has_nan[point] ? ~PointBits{0} : by_violation.higher};
    EVOX_NO_UNROLL
    for (int64_t objective = 0; objective < objectives && ~by_costs.higher != 0; ++objective) {
      const Key* row = keys + objective * count;
      compare(row + first, row[point], by_costs);
    }
    return by_violation.lower | (by_costs.lower & ~by_costs.higher);
  }
};

}  // namespace evox_ops::cuda
