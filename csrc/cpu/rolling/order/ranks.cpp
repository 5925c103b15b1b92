// Quantiles and ranks in any windows, and the picks of quantiles. A strip is sorted once, and a
// window is then a set of ranks, which an element enters or leaves in O(log w). Compare Suomela,
// "Median filtering is equivalent to sorting" (2014).

#include <algorithm>
#include <tuple>

#include "core/sort/ties.h"
#include "cpu/base/block.h"
#include "cpu/rolling/order/order.h"
#include "cpu/rolling/order/rank_set.h"
#include "cpu/rolling/order/ranking.h"
#include "cpu/rolling/order/strips.h"

namespace evox_ops::cpu {
namespace {

template <class Index>
class RankRunner {
 public:
  RankRunner(const RollingCall& call, const StripPlan& plan)
      : call_(&call), along_(plan.axes[plan.sliding]), results_(call) {}

  void run(const Strip& strip) {
    const bool is_rank = call_->rolling.statistic == Statistic::kRank;
    visit_stored(call_->input.dtype, [&]<class T>() {
      if constexpr (!kIsExcess<T>) {
        const auto* elements = reinterpret_cast<const T*>(dense_elements(strip));
        ranking_.sort(elements, strip.size());
        if (is_rank) {
          ranking_.find_ties(elements);
        }
      }
    });
    is_rank ? slide<CountingSet>(strip) : slide<SteppingSet>(strip);
  }

 private:
  const std::byte* dense_elements(const Strip& strip) {
    const int64_t bytes = size_of(call_->input.dtype);
    const Strip::Side& columns = strip.sides[0];
    if (strip.size() == 0) {
      return nullptr;
    }
    if (strip.sides.size() == 1 && columns.step == 1) {
      return call_->input.data + strip.origin * bytes;
    }
    const Strip::Side rows = strip.sides.size() > 1 ? strip.sides[1] : Strip::Side{1, 0};
    std::byte* dense = staged_.reserve(strip.size() * bytes);
    const CopyLoop copy = EVOX_LOOP(copy_loop)(bytes);
    for (int64_t done = 0; done < strip.size(); done += rows.length * columns.length) {
      copy(dense + done * bytes, {columns.length, 1},
           call_->input.data + strip.offset_of(done) * bytes, {rows.step, columns.step},
           {rows.length, columns.length});
    }
    return dense;
  }

  template <class Set>
  void slide(const Strip& strip) {
    Set& members = std::get<Set>(sets_);
    members.clear(strip.size());
    const auto move = [&](int64_t element, int64_t change) {
      const Index rank = ranking_.rank_of(element);
      members.change(rank, change);
      return ranking_.is_of_number(rank);
    };
    slide_through(strip, along_, *call_, move,
                  [&](int64_t output, int64_t count, int64_t last_row) {
                    if constexpr (std::is_same_v<Set, SteppingSet>) {
                      put_quantile(members, strip, output, count);
                    } else {
                      put_rank(members, strip, output, last_row);
                    }
                  });
  }

  void put_quantile(SteppingSet& members, const Strip& strip, int64_t output, int64_t count) const {
    const QuantilePlace place = place_of_quantile(call_->rolling.q, count);
    const size_t low = members.member(place.lower);
    const size_t high = members.first_from(low + (place.upper() - place.lower));
    results_.put_between(output, strip.offset_of(ranking_.at(low)),
                         strip.offset_of(ranking_.at(high)), place.fraction);
  }

  // The sort is stable, so the last element of a window ends its tie.
  void put_rank(const CountingSet& members,
                const Strip& strip,
                int64_t output,
                int64_t last_row) const {
    if (last_row >= strip.rows || !ranking_.is_of_number(ranking_.rank_of(last_row))) {
      results_.put_none(output);
      return;
    }
    const Index rank = ranking_.rank_of(last_row);
    results_.put(output,
                 shared_place(members.count_below(ranking_.at(rank)), members.count_below(rank)));
  }

  const RollingCall* call_;
  SteppedAxis along_;
  OrderResults results_;
  Ranking<Index> ranking_;
  std::tuple<SteppingSet, CountingSet> sets_;
  Scratch staged_;
};

}  // namespace

void slide_over_ranks(const RollingCall& call) {
  const StripPlan plan(call.form);
  const auto run =
      plan.has_narrow_ranks() ? run_strips<RankRunner<int32_t>> : run_strips<RankRunner<int64_t>>;
  run(call, plan, plan.sorting_bytes(call.input.dtype));
}

}  // namespace evox_ops::cpu
