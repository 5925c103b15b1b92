// The statistics of `rolling`: which reducer folds each one, and how its state becomes the result.
#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/reducers/counted.h"

namespace evox_ops {

enum class Statistic : uint8_t {
  kSum,
  kMean,
  kVar,
  kStd,
  kMin,
  kMax,
  kArgMin,
  kArgMax,
  kCount,
  kMedian,
  kQuantile,
  kRank,
  kLast
};

// In place of the reducer of an order statistic, which has kernels of its own (order.h).
struct NoReducer : reducers::Defaults {};

// The row of a statistic. Its `name` is null past the last one.
template <class Reducer>
struct StatisticRow {
  const char* name = nullptr;
  Domain domain{};
  // The reduction that gives the same for a window full of numbers, if there is one.
  std::optional<Reduction> reduction{};
};

template <class Visitor>
constexpr decltype(auto) visit_row(Statistic statistic, const Visitor& visitor) {
  using namespace reducers;
  using enum Domain;
  switch (statistic) {
    case Statistic::kSum:
      return visitor(StatisticRow<CountedSum>{"sum", kRing, Reduction::kSum});
    case Statistic::kMean:
      return visitor(StatisticRow<CountedAverage>{"mean", kReal, Reduction::kAverage});
    case Statistic::kVar:
      return visitor(StatisticRow<CountedVariance>{"var", kReal, Reduction::kVar});
    case Statistic::kStd:
      return visitor(StatisticRow<CountedVariance>{"std", kReal, Reduction::kStd});
    case Statistic::kMin:
      return visitor(StatisticRow<CountedMax>{"min", kSelection, Reduction::kMin});
    case Statistic::kMax:
      return visitor(StatisticRow<CountedMax>{"max", kSelection, Reduction::kMax});
    case Statistic::kArgMin:
      return visitor(StatisticRow<CountedArgMax>{"argmin", kIndexed, Reduction::kArgMin});
    case Statistic::kArgMax:
      return visitor(StatisticRow<CountedArgMax>{"argmax", kIndexed, Reduction::kArgMax});
    case Statistic::kCount:
      return visitor(StatisticRow<CountedSum>{"count", kIndexed});
    case Statistic::kMedian:
      return visitor(StatisticRow<NoReducer>{"median", kReal});
    case Statistic::kQuantile:
      return visitor(StatisticRow<NoReducer>{"quantile", kReal});
    case Statistic::kRank:
      return visitor(StatisticRow<NoReducer>{"rank", kReal});
    case Statistic::kLast:
      return visitor(StatisticRow<NoReducer>{"last", kSelection});
  }
  return visitor(StatisticRow<CountedSum>{});
}

constexpr bool is_spread(Statistic statistic) {
  return statistic == Statistic::kVar || statistic == Statistic::kStd;
}

constexpr bool is_quantile(Statistic statistic) {
  return statistic == Statistic::kMedian || statistic == Statistic::kQuantile;
}

struct StatisticTraits {
  const char* name;
  Domain domain;
  std::optional<Reduction> reduction;
  bool is_selection;
  bool is_indexed;
  bool is_order;
};

constexpr StatisticTraits traits_of(Statistic statistic) {
  return visit_row(statistic, []<class R>(StatisticRow<R> row) {
    return StatisticTraits{row.name,      row.domain,
                           row.reduction, R::kAlgebra == Algebra::kSelection,
                           R::kIndexed,   std::is_same_v<R, NoReducer>};
  });
}

// Calls `visitor.template operator()<Reducer, T>()`. Only an index takes int64 as `accumulator`.
template <class Visitor>
decltype(auto) visit_statistic(Statistic statistic, DType accumulator, const Visitor& visitor) {
  return visit_row(statistic, [&]<class Reducer>(StatisticRow<Reducer>) {
    // No order statistic comes here, so any reducer can stand in.
    using R = std::conditional_t<std::is_same_v<Reducer, NoReducer>, reducers::CountedSum, Reducer>;
    if constexpr (R::kIndexed) {
      if (accumulator == DType::kInt64) {
        return visitor.template operator()<R, int64_t>();
      }
    }
    return accumulator == DType::kFloat32 ? visitor.template operator()<R, float>()
                                          : visitor.template operator()<R, double>();
  });
}

struct Rolling {
  Statistic statistic{};
  int64_t min_count = 0;
  double correction = 0;
  // The index of the element at an offset is offset / index_step % index_count.
  int64_t index_step = 1;
  int64_t index_count = 1;
  double q = 0.5;

  // The fewest numbers that give a result.
  EVOX_INLINE int64_t least_count() const {
    return larger<int64_t>(min_count, statistic != Statistic::kSum);
  }

  // A rounded correction could be all that is left of the count.
  bool has_float32_correction() const {
    return wrapping_abs(correction) < 0x1p100 && static_cast<float>(correction) == correction;
  }
};

// Below this, floats of a type are whole numbers or finer.
template <class T>
inline constexpr int64_t kMaxCount = int64_t{1} << (sizeof(T) == 4 ? 23 : 52);

// The two ends of a statistic's fold. A minimum is the maximum in the reversed order.
template <class R, class T>
class StatisticEnds {
 public:
  template <class V>
  using State = typename R::template State<V>;

  EVOX_INLINE explicit StatisticEnds(const Rolling& rolling)
      : statistic_(rolling.statistic),
        least_(static_cast<T>(rolling.least_count())),
        correction_(std::is_same_v<R, reducers::CountedVariance> ? rolling.correction : 0),
        reversal_(statistic_ == Statistic::kMin || statistic_ == Statistic::kArgMin
                      ? (kIsFloat<T> ? kLowest<Signed<T>> : -1)
                      : 0) {}

  template <class V>
  EVOX_INLINE State<V> lift(V x, Signed<V> index) const {
    return R::lift(oriented(x), index);
  }

  template <class V>
  EVOX_INLINE State<V> absorb(State<V> state, V x, Signed<V> index) const {
    if constexpr (std::is_same_v<R, reducers::CountedAverage>) {
      return R::absorb(state, x);
    } else {
      return R::combine(state, lift(x, index));
    }
  }

  // For an index or a count, the bits are those of a Signed<V>.
  template <class V>
  EVOX_INLINE V finish(State<V> state) const {
    const auto suffices = state.count >= least_;
    if constexpr (R::kIndexed) {
      return bit_cast<V>(suffices ? state.extra : splat<Signed<V>>(-1));
    } else if constexpr (std::is_same_v<R, reducers::CountedVariance>) {
      const V freedom = state.count - correction_;
      const V variance = (suffices & (freedom > 0)) ? state.value / freedom : splat<V>(kNan<T>);
      return statistic_ == Statistic::kStd ? square_root(variance) : variance;
    } else if constexpr (std::is_same_v<R, reducers::CountedAverage>) {
      return suffices ? R::finish(state, Tally{}) : splat<V>(kNan<T>);
    } else if constexpr (std::is_same_v<R, reducers::CountedSum>) {
      if (statistic_ == Statistic::kCount) {
        constexpr auto kShift = static_cast<T>(kMaxCount<T>);
        return bit_cast<V>(bit_cast<Signed<V>>(state.count + kShift) - bit_cast<Signed<T>>(kShift));
      }
      const V result = statistic_ == Statistic::kMean ? state.value / state.count : state.value;
      return suffices ? result : splat<V>(kNan<T>);
    } else {
      return suffices ? oriented(state.value) : splat<V>(kNan<T>);
    }
  }

 private:
  template <class V>
  EVOX_INLINE V oriented(V x) const {
    if constexpr (R::kAlgebra == Algebra::kSelection) {
      return bit_cast<V>(bit_cast<Signed<V>>(x) ^ reversal_);
    } else {
      return x;
    }
  }

  Statistic statistic_;
  T least_;
  T correction_;
  Signed<T> reversal_;
};

}  // namespace evox_ops
