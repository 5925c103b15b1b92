// From a thread's index to an operand's offset, with no hardware division.
#pragma once

#include <bit>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "core/base/layout.h"
#include "cuda/base/pack.h"

namespace evox_ops::cuda {

// Divides numbers in [0, 2^63) by a multiplication and a shift (Granlund and Montgomery, "Division
// by invariant integers using multiplication", 1994).
class Divisor {
 public:
  struct Result {
    int64_t quotient;
    int64_t remainder;
  };

  Divisor() = default;
  explicit Divisor(int64_t divisor)
      : divisor_(divisor),
        shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(divisor - 1)))),
        multiplier_(static_cast<uint64_t>((__uint128_t{1} << (64 + shift_)) / divisor) + 1) {}

  EVOX_INLINE int64_t value() const {
    return divisor_;
  }

  EVOX_INLINE Result divide(int64_t dividend) const {
    const auto number = static_cast<uint64_t>(dividend);
    const auto high = static_cast<uint64_t>(__uint128_t{number} * multiplier_ >> 64U);
    const auto quotient = static_cast<int64_t>((high + number) >> shift_);
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  int64_t divisor_ = 1;
  int shift_ = 0;
  uint64_t multiplier_ = 1;  // without its bit 64, which is always set
};

// The same for numbers in [0, 2^31), in a third of the instructions.
class NarrowDivisor {
 public:
  struct Result {
    uint32_t quotient;
    uint32_t remainder;
  };

  NarrowDivisor() = default;
  explicit NarrowDivisor(int64_t divisor)
      : divisor_(static_cast<uint32_t>(divisor)),
        shift_(static_cast<int>(std::bit_width(divisor_ - 1))),
        multiplier_(static_cast<uint32_t>((uint64_t{1} << (32 + shift_)) / divisor_) + 1) {}

  EVOX_INLINE uint32_t value() const {
    return divisor_;
  }

  EVOX_INLINE Result divide(uint32_t dividend) const {
    const auto high = static_cast<uint32_t>(uint64_t{dividend} * multiplier_ >> 32U);
    const uint32_t quotient = (high + dividend) >> shift_;
    return {quotient, dividend - quotient * divisor_};
  }

 private:
  uint32_t divisor_ = 1;
  int shift_ = 0;
  uint32_t multiplier_ = 1;
};

// Every loop has two steps or more, so only a call on 2^33 elements or more can have more loops.
inline constexpr int kMaxLoops = 32;

// One operand's loops in a LoopTable.
struct Nest {
  int16_t innermost;
  int16_t outermost;
};

// The loop nests of several operands. They share one array, since a kernel's parameters have no
// room for the most loops that each might have.
template <int kCapacity>
class LoopTable {
 public:
  bool has_room_for(const Layout& layout) const {
    return count_ + larger<int64_t>(std::ssize(layout.loops()), 1) <= kCapacity;
  }

  Nest add(const Layout& layout, size_t operand) {
    if (layout.loops().size() > kMaxLoops || !has_room_for(layout)) {
      throw std::length_error("evox_ops: the CUDA kernels take at most " +
                              std::to_string(kMaxLoops) + " dims that their strides do not merge");
    }
    const int16_t innermost = count_;
    for (const Layout::Loop& loop : layout.loops()) {
      loops_[count_++] = {Divisor(loop.size), loop.strides[operand]};
    }
    if (count_ == innermost) {
      loops_[count_++] = {};
    }
    return {innermost, static_cast<int16_t>(count_ - 1)};
  }

  // Where the operand stands at these iterations of its nest. A single loop takes no division.
  template <int kLanes>
  EVOX_INLINE Pack<int64_t, kLanes> offsets(Nest nest, Pack<int64_t, kLanes> indices) const {
    Pack<int64_t, kLanes> sums{};
    EVOX_NO_UNROLL
    for (int loop = nest.innermost; loop < nest.outermost; ++loop) {
      EVOX_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        const Divisor::Result split = loops_[loop].size.divide(indices[lane]);
        sums[lane] += split.remainder * loops_[loop].stride;
        indices[lane] = split.quotient;
      }
    }
    const int64_t stride = loops_[nest.outermost].stride;
    return make_pack<kLanes>([&](int lane) { return sums[lane] + indices[lane] * stride; });
  }

  EVOX_INLINE int64_t offset(Nest nest, int64_t index) const {
    return offsets<1>(nest, {index})[0];
  }

 private:
  struct Loop {
    Divisor size;
    int64_t stride = 0;
  };

  Loop loops_[kCapacity];
  int16_t count_ = 0;
};

// The nest of an operand, number 1 in the result, when dims are taken in the memory order `order`.
inline Layout layout_in_order(const Dims& sizes, const Dims& order, const Dims& strides) {
  return make_layout(sizes, {&order, &strides}, [](size_t /*dim*/) { return true; });
}

}  // namespace evox_ops::cuda
