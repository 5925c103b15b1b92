#include "cpu/quantile/loops.h"

#include "cpu/base/intrinsics.h"

namespace evox_ops::cpu {
namespace {

template <class T>
int64_t sample(
    void* few, const void* elements, int64_t count, int64_t wanted, SampleStream& stream) {
  int64_t numbers = 0;
  stream.for_each(count, wanted, [&](int64_t index, int64_t position) {
    keep_loop_scalar();
    const T element = static_cast<T*>(few)[index] = static_cast<const T*>(elements)[position];
    numbers += element == element;
  });
  return numbers;
}

// The number at a place is the largest with no more than that many below it.
template <class T>
Interval at_places(const void* few, int64_t count, int64_t lower, int64_t upper) {
  using V = Vector<T>;
  constexpr int64_t kAtOnce = 4;
  const auto* numbers = static_cast<const T*>(few);
  V low = splat<V>(kLowest<T>);
  V high = low;
  for (int64_t first = 0; first < count; first += kAtOnce * kLanes<T>) {
    V own[kAtOnce];
    for (int64_t k = 0; k < kAtOnce; ++k) {
      const int64_t start = first + k * kLanes<T>;
      const auto is_inside = iota<Signed<V>>() < static_cast<Signed<T>>(count - start);
      own[k] = is_inside ? load<V>(numbers + start) : splat<V>(kNan<T>);
    }
    Signed<V> below[kAtOnce] = {};
    for (int64_t other = 0; other < count; ++other) {
      for (int64_t k = 0; k < kAtOnce; ++k) {
        below[k] -= numbers[other] < own[k];  // A true lane is -1.
      }
    }
    for (int64_t k = 0; k < kAtOnce; ++k) {
      low = below[k] <= static_cast<Signed<T>>(lower) ? larger(low, own[k]) : low;
      high = below[k] <= static_cast<Signed<T>>(upper) ? larger(high, own[k]) : high;
    }
  }
  const auto largest = [](V lanes) {
    return fold_lanes(lanes, [](auto a, auto b) { return larger(a, b); });
  };
  return {largest(low), largest(high)};
}

// Calls `body(vector, position)` until it returns true. NaN fills the last vector.
template <class T, class Body>
EVOX_INLINE void for_each_vector(const void* source, int64_t count, const Body& body) {
  using V = Vector<T>;
  const auto* elements = static_cast<const T*>(source);
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    if (body(load<V>(elements + i), i)) {
      return;
    }
  }
  if (i < count) {
    T last[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      last[lane] = elements[smaller(i + lane, count - 1)];
    }
    const auto is_inside = iota<Signed<V>>() < static_cast<Signed<T>>(count - i);
    body(is_inside ? load<V>(last) : splat<V>(kNan<T>), i);
  }
}

template <class T>
Census sift(void* kept, const void* elements, int64_t count, Interval range) {
  using V = Vector<T>;
  const V low = splat<V>(static_cast<T>(range.low));
  const V high = splat<V>(static_cast<T>(range.high));
  Signed<V> from_low{};
  Signed<V> above_low{};
  Signed<V> up_to_high{};
  Signed<V> numbers{};
  int64_t inside = 0;
  for_each_vector<T>(elements, count, [&](V x, int64_t /*position*/) {
    numbers -= x == x;
    from_low -= x >= low;
    above_low -= x > low;
    up_to_high -= x <= high;
    inside += store_selected(static_cast<T*>(kept) + inside, x, (x > low) & (x < high));
    return false;
  });
  const auto total = [](Signed<V> lanes) -> int64_t {
    return fold_lanes(lanes, [](auto a, auto b) { return a + b; });
  };
  return {total(numbers), total(numbers - from_low), total(numbers - above_low), inside,
          total(up_to_high)};
}

template <class T>
int64_t find(const void* elements, int64_t count, double number, int64_t& skipped) {
  int64_t found = count;
  int64_t left = skipped;
  for_each_vector<T>(elements, count, [&](Vector<T> x, int64_t position) {
    uint32_t equal = sign_bits(x == static_cast<T>(number));
    if (const int here = __builtin_popcount(equal); here <= left) {
      left -= here;
      return false;
    }
    for (; left > 0; --left) {
      equal &= equal - 1;
    }
    found = position + __builtin_ctz(equal);
    return true;
  });
  skipped = left;
  return found;
}

}  // namespace

template <Isa>
QuantileLoops quantile_loops(DType dtype) {
  const auto loops_of = []<class T>(T /*zero*/) {
    return QuantileLoops{sample<T>, at_places<T>, sift<T>, find<T>};
  };
  return dtype == DType::kFloat32 ? loops_of(0.0F) : loops_of(0.0);
}

template QuantileLoops quantile_loops<kIsa>(DType);

}  // namespace evox_ops::cpu
