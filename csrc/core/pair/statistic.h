// The statistics of rolling_pair, and how a window's sums become each.
#pragma once

#include <cstdint>

#include "core/base/dtype.h"
#include "core/base/exp_log.h"
#include "core/pair/moments.h"

namespace evox_ops {

enum class PairStatistic : uint8_t { kCov, kCorr, kSlope };

struct PairRule {
  PairStatistic statistic;
  double least;  // the count that a result needs: at least 1
  double correction;

  template <class V, class Scale>
  EVOX_INLINE V finish(const PairSums<V, Scale>& sums) const {
    const auto [xx, yy, xy] = sums.about_means();
    const V nan = splat<V>(kNan<double>);
    V result = nan;
    switch (statistic) {
      case PairStatistic::kCov: {
        const V freedom = sums.count - correction;
        result = sums.of_x.inverse().times(sums.of_y.inverse(), xy / (sums.count * freedom));
        result = freedom > 0 ? result : nan;
        break;
      }
      case PairStatistic::kCorr:
        result = larger(smaller(xy / square_root(xx * yy), splat<V>(1)), splat<V>(-1));
        break;
      case PairStatistic::kSlope:
        result = sums.of_x.times(sums.of_y.inverse(), xy / xx);
        break;
    }
    return sums.count >= least ? result : nan;
  }
};

}  // namespace evox_ops
