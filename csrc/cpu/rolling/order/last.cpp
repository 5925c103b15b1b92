// The last number of any windows, and its pick. It needs no sort, only a count.

#include "core/base/order.h"
#include "cpu/rolling/order/order.h"
#include "cpu/rolling/order/strips.h"

namespace evox_ops::cpu {
namespace {

template <class T>
struct LastRunner {
  const RollingCall* call;
  SteppedAxis along;

  LastRunner(const RollingCall& call, const StripPlan& plan)
      : call(&call), along(plan.axes[plan.sliding]) {}

  void run(const Strip& strip) const {
    // Copies, which the stores cannot change.
    const SteppedAxis axis = along;
    const OrderResults results(*call);
    const int64_t least = call->rolling.least_count();
    const auto* input = reinterpret_cast<const T*>(call->input.data);
    auto* values = call->picks.data == nullptr ? reinterpret_cast<T*>(call->out.data) : nullptr;

    int64_t begin = axis.begin(strip.first_output);
    int64_t end = begin;
    const int64_t origin = strip.origin - begin * axis.step;
    int64_t count = 0;
    int64_t latest = 0;
    for (int64_t i = 0; i < strip.outputs; ++i) {
      for (const int64_t stop = axis.end(strip.first_output + i); end < stop; ++end) {
        const int64_t offset = origin + end * axis.step;
        const auto is_number = static_cast<int64_t>(!is_nan(input[offset]));
        count += is_number;
        latest = larger(latest, offset * is_number);
      }
      for (const int64_t stop = axis.begin(strip.first_output + i); begin < stop; ++begin) {
        count -= !is_nan(input[origin + begin * axis.step]);
      }
      const int64_t output = strip.out_origin + i * axis.out_step;
      if (count < least) {
        results.put_none(output);
      } else if (values != nullptr) {
        values[output] = input[latest];
      } else {
        results.put_element(output, latest);
      }
    }
  }
};

}  // namespace

void find_lasts(const RollingCall& call) {
  visit_dtype(call.input.dtype, [&]<class T>() {
    if constexpr (kIsFloat<T>) {
      run_strips<LastRunner<T>>(call, StripPlan(call.form));
    }
  });
}

}  // namespace evox_ops::cpu
