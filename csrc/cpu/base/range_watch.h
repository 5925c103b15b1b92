// Learns from the processor's flags, at no cost to the loops, whether floating-point arithmetic has
// overflowed or underflowed. An infinity or a NaN among the operands does neither.
#pragma once

#include <cfenv>

namespace evox_ops::cpu {

// It sees this thread, and those of any parallel_for that this thread runs.
class RangeWatch {
 public:
  static constexpr int kFlags = FE_OVERFLOW | FE_UNDERFLOW;

  RangeWatch() = default;
  RangeWatch(const RangeWatch&) = delete;
  RangeWatch& operator=(const RangeWatch&) = delete;
  ~RangeWatch() {
    raise(earlier_);
  }

  // The flags that were raised since the last call.
  static int take() {
    const int raised = std::fetestexcept(kFlags);
    if (raised != 0) {
      std::feclearexcept(raised);
    }
    return raised;
  }

  static void raise(int flags) {
    if (flags != 0) {
      std::feraiseexcept(flags);
    }
  }

 private:
  int earlier_ = take();
};

}  // namespace evox_ops::cpu
