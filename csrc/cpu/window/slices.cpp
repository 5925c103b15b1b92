#include "cpu/window/slices.h"

#include <cmath>

#include "cpu/base/runtime.h"
#include "cpu/reduce/reduce.h"
#include "cpu/sort/statistics.h"

namespace evox_ops::cpu {
namespace {

// Calls `body(output, line, start)`, with the place along the line at which its slice starts.
template <class Body>
void for_each_slice(const WindowPass& pass, const Body& body) {
  const auto run_range = [pass, body](int64_t begin, int64_t end) {
    for (int64_t line = begin / pass.axis.out_size; begin < end; ++line) {
      const int64_t first = line * pass.axis.out_size;
      for (const int64_t stop = smaller(end, first + pass.axis.out_size); begin < stop; ++begin) {
        for (int64_t column = 0; column < pass.inner; ++column) {
          body(begin * pass.inner + column, line, (begin - first) * pass.axis.stride);
        }
      }
    }
  };
  parallel_for(pass.outer * pass.axis.out_size, kGrainElements / pass.inner, run_range);
}

// From indices within each slice of a dense line to flat ones, and their values. The init value
// wins a tie.
template <class Best, class T>
void settle_picks(const WindowCall& call) {
  const T* elements = reinterpret_cast<const T*>(call.input.data);
  const T init = load<T>(call.init.address());
  auto* picks = reinterpret_cast<int64_t*>(call.picks.data);
  for_each_slice(call.form.pass(), [&](int64_t output, int64_t line, int64_t start) {
    const int64_t pick = line * call.form.axes[0].size + start + picks[output];
    const bool init_holds = Best::holds(convert<double>(init), convert<double>(elements[pick]));
    picks[output] = init_holds ? -1 : pick;
    if (call.out.data != nullptr) {
      reinterpret_cast<T*>(call.out.data)[output] = init_holds ? init : elements[pick];
    }
  });
}

}  // namespace

std::optional<Reduction> reduction_of_slices(const WindowCall& call) {
  const bool is_max = call.computation == Computation::kMax;
  const bool is_extreme = is_max || call.computation == Computation::kMin;
  if (call.init_count != 1 || call.input.dtype >= DType::kUInt16) {
    return std::nullopt;
  }
  if (call.result == WindowResult::kPicks && is_extreme) {
    return is_max ? Reduction::kArgMax : Reduction::kArgMin;
  }
  const bool is_neutral = visit_dtype(call.init.dtype, [&]<class T>() {
    using Number = std::conditional_t<std::is_integral_v<T>, T, double>;
    const auto init = convert<Number>(load<T>(call.init.address()));
    return is_extreme ? init == (is_max ? kLowest<Number> : kHighest<Number>)
                      : call.computation == Computation::kAdd && init == 0 && !std::signbit(init);
  });
  if (call.result != WindowResult::kValues || !is_neutral) {
    return std::nullopt;
  }
  return is_extreme ? (is_max ? Reduction::kMax : Reduction::kMin) : Reduction::kSum;
}

void fold_slices(const WindowCall& call) {
  const Reduction reduction = reduction_of_slices(call).value_or(Reduction{});
  reduce(reduce_slices(call, reduction, 0), NanIndex::kOwn);
  visit_dtype(call.input.dtype, [&]<class T>() {
    if constexpr (kIsFloat<T>) {
      if (is_indexed(reduction)) {
        (reduction == Reduction::kArgMax ? settle_picks<reducers::Max, T>
                                         : settle_picks<reducers::Min, T>)(call);
      }
    }
  });
}

void fold_slices(const RollingCall& call) {
  if (is_quantile(call.rolling.statistic)) {
    quantile(quantiles_of_slices(call));
    return;
  }
  const Reduction reduction = call.reduction_of_slices().value_or(Reduction{});
  reduce(reduce_slices(call, reduction, call.rolling.correction), NanIndex::kNone);
  if (auto* indices = reinterpret_cast<int64_t*>(call.picks.data)) {
    for_each_slice(call.form.pass(), [=](int64_t output, int64_t /*line*/, int64_t start) {
      indices[output] += indices[output] < 0 ? 0 : start;
    });
  }
}

}  // namespace evox_ops::cpu
