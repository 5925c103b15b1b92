#include "cpu/ewm/summaries.h"

#include <cmath>

namespace evox_ops::cpu {
namespace {

Ranged power(Ranged base, int64_t exponent) {
  Ranged result(1.0);
  for (; exponent > 0; exponent /= 2, base = base * base) {
    result = exponent % 2 == 1 ? result * base : result;
  }
  return result;
}

// The last position before `end` that holds a number, or -1.
int64_t number_before(const EwmCall& call, int64_t start, int64_t end) {
  return visit_stored(call.dtype, [&]<class Stored>() {
    const auto* line = reinterpret_cast<const Stored*>(call.inputs[0]) + start;
    int64_t position = end - 1;
    while (position >= 0 && std::isnan(convert<double>(line[position * call.inner]))) {
      --position;
    }
    return position;
  });
}

}  // namespace

bool is_ordinary(const ewm::Summary& summary) {
  return summary.level.pivot.is_within(200) && summary.biased.is_within(900) &&
         summary.squares.is_within(900) &&
         wrapping_abs(static_cast<double>(summary.level.offset)) < ewm::kLeastHuge;
}

// A scan leaves out two of the decays, and may let the others underflow. Earlier parts can hold
// numbers so large that this would show.
ewm::Summary summarise(const EwmCall& call, int64_t start, const FadingStd<double>::State& end) {
  auto summary = ewm::converted<ewm::Summary>(end.spread);
  const Ranged unit(end.unit);
  summary.level.offset = summary.level.offset * unit;
  summary.biased = summary.biased * unit * unit;
  summary.squares = summary.squares * unit * unit;

  const int64_t last = summary.level.count > 0 ? number_before(call, start, call.length) : -1;
  const int64_t previous = summary.level.count > 1 ? number_before(call, start, last) : -1;
  const Ranged decay(1 - call.ewm.alpha);
  summary.reach = power(decay, previous + 1);
  summary.unit = power(decay, last - previous);
  summary.level.lead = summary.reach * summary.unit;
  summary.level.fade = power(decay, call.length - 1 - last);
  return summary;
}

}  // namespace evox_ops::cpu
