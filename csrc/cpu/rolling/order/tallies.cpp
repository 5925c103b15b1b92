// Quantiles and ranks of 8 and 16 bits, in any windows. A window is a count for each key, so
// nothing is sorted or copied. Compare Huang, Yang and Tang, "A fast two-dimensional median
// filtering algorithm" (1979).

#include <algorithm>

#include "core/sort/ties.h"
#include "cpu/rolling/order/order.h"
#include "cpu/rolling/order/strips.h"

namespace evox_ops::cpu {
namespace {

// How often each key occurs, under a tree whose nodes total sixteen children.
template <int kBits>
class KeyTally {
 public:
  static constexpr int64_t kNodes = ((int64_t{1} << (kBits + 4)) - 1) / 15;

  void clear() {
    std::fill_n(nodes_.reserve<int64_t>(kNodes), kNodes, 0);
  }

  void change(uint32_t key, int64_t change) {
    for (int depth = 1; depth <= kDepth; ++depth) {
      level(depth)[key >> 4 * (kDepth - depth)] += change;
    }
  }

  int64_t count_of(uint32_t key) const {
    return level(kDepth)[key];
  }

  int64_t count_below(uint32_t key) const {
    int64_t count = 0;
    for (int depth = kDepth; depth > 0; --depth, key /= 16) {
      for (uint32_t sibling = key / 16 * 16; sibling < key; ++sibling) {
        count += level(depth)[sibling];
      }
    }
    return count;
  }

  uint32_t key_at(int64_t place) const {
    uint32_t key = 0;
    for (int depth = 1; depth <= kDepth; ++depth) {
      for (key *= 16; place >= level(depth)[key]; ++key) {
        place -= level(depth)[key];
      }
    }
    return key;
  }

 private:
  static constexpr int kDepth = kBits / 4;

  int64_t* level(int depth) const {
    return nodes_.data<int64_t>() + ((int64_t{1} << 4 * depth) - 1) / 15;
  }

  Scratch nodes_;
};

template <class T>
class TallyRunner {
 public:
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr int64_t kBytes = KeyTally<kBits>::kNodes * sizeof(int64_t);

  TallyRunner(const RollingCall& call, const StripPlan& plan)
      : call_(&call), along_(plan.axes[plan.sliding]) {}

  void run(const Strip& strip) {
    const auto* input = reinterpret_cast<const T*>(call_->input.data);
    const OrderResults results(*call_);
    tally_.clear();
    // NaN has the highest key, so it is below no number.
    const auto move = [&](int64_t index, int64_t change) {
      const T element = input[strip.offset_of(index)];
      tally_.change(sort_key(element), change);
      return !is_nan(element);
    };
    slide_through(
        strip, along_, *call_, move, [&](int64_t output, int64_t count, int64_t last_row) {
          if (call_->rolling.statistic == Statistic::kRank) {
            results.put(output, last_row < strip.rows ? place_of(input[strip.offset_of(last_row)])
                                                      : kNan<double>);
            return;
          }
          const auto number_at = [&](int64_t at) {
            return convert<double>(of_sort_key<T>(tally_.key_at(at)));
          };
          const QuantilePlace place = place_of_quantile(call_->rolling.q, count);
          const double low = number_at(place.lower);
          results.put(output,
                      quantile_between(low, place.fraction > 0 ? number_at(place.upper()) : low,
                                       place.fraction));
        });
  }

 private:
  double place_of(T element) const {
    const uint32_t key = sort_key(element);
    const int64_t below = tally_.count_below(key);
    return is_nan(element) ? kNan<double> : shared_place(below, below + tally_.count_of(key) - 1);
  }

  const RollingCall* call_;
  SteppedAxis along_;
  KeyTally<kBits> tally_;
};

}  // namespace

void slide_over_tallies(const RollingCall& call) {
  visit_stored(call.input.dtype, [&]<class T>() {
    if constexpr (sizeof(T) <= 2 && !kIsExcess<T>) {
      run_strips<TallyRunner<T>>(call, StripPlan(call.form), TallyRunner<T>::kBytes);
    }
  });
}

}  // namespace evox_ops::cpu
