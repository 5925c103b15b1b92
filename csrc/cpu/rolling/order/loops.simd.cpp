// No loop here branches on an element, so the order of the data does not change its time.

#include "cpu/rolling/order/loops.h"

#include "core/rolling/order.h"
#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

// Each statistic is told of every element that enters, and of the one that leaves for it, which is
// NaN while the window fills. `held` counts both numbers and NaN.

// Keeps the window sorted, with NaN as an infinity.
template <class T>
struct SortedWindow {
  using V = Vector<T>;

  static EVOX_INLINE void replace(
      const LaneWindows& windows, V old, V fresh, int64_t /*row*/, int64_t held) {
    const V top = splat<V>(kHighest<T>);
    old = old == old ? old : top;
    fresh = fresh == fresh ? fresh : top;
    auto* sorted = reinterpret_cast<V*>(windows.sorted);
    V before = -top;
    V here = sorted[0];
#pragma GCC unroll 4
    for (int64_t i = 0; i < held; ++i) {
      const V next = sorted[i + 1];
      const V kept = here < old ? here : next;
      sorted[i] = larger(before, smaller(kept, fresh));
      before = kept;
      here = next;
    }
  }

  static EVOX_INLINE void clear(const LaneWindows& windows) {
    for (int64_t i = 0; i <= windows.window; ++i) {
      store(windows.sorted + i * sizeof(V), splat<V>(kHighest<T>));
    }
  }

  // It interpolates in float64, as the other routes do.
  static EVOX_INLINE void finish(const LaneWindows& windows,
                                 const T* /*rows*/,
                                 Signed<V> count,
                                 T* results) {
    using Wide = Vector<double>;
    double low[kLanes<T>];
    double high[kLanes<T>];
    double fraction[kLanes<T>];
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      keep_loop_scalar();
      const QuantilePlace& place = windows.places[count[lane]];
      const std::byte* slot = windows.sorted + place.lower * sizeof(V) + lane * sizeof(T);
      low[lane] = load<T>(slot);
      high[lane] = load<T>(slot + sizeof(V));
      fraction[lane] = place.fraction;
    }
    for (int lane = 0; lane < kLanes<T>; lane += kLanes<double>) {
      const Wide wide = quantile_between(load<Wide>(low + lane), load<Wide>(high + lane),
                                         load<Wide>(fraction + lane));
      store(results + lane, __builtin_convertvector(wide, Lanes<T, kLanes<double>>));
    }
  }
};

// The same with each element's offset beside it. An element goes behind its equals, so the first of
// those is the one to leave. Keys tell NaN from an infinity.
template <class T>
struct SortedPicks {
  using V = Vector<T>;
  using Keys = Signed<V>;
  using Key = Signed<T>;

  static EVOX_INLINE void replace(
      const LaneWindows& windows, V old_element, V fresh_element, int64_t row, int64_t held) {
    const Keys old = ordered_keys(old_element);
    const Keys fresh = ordered_keys(fresh_element);
    auto* sorted = reinterpret_cast<Keys*>(windows.sorted);
    auto* offsets = reinterpret_cast<Keys*>(windows.picks.sorted);
    // What has yet to find its slot: the fresh element, and then each one that it pushes on.
    Keys moving = fresh;
    auto moving_offset = load<Keys>(windows.picks.offsets + row * windows.pitch * sizeof(T));
#pragma GCC unroll 2
    for (int64_t i = 0; i < held; ++i) {
      const auto stays = sorted[i] < old;
      const Keys kept = stays ? sorted[i] : sorted[i + 1];
      const Keys kept_offset = stays ? offsets[i] : offsets[i + 1];
      const auto is_pushed = fresh < kept;
      sorted[i] = smaller(kept, moving);
      moving = larger(kept, fresh);
      offsets[i] = is_pushed ? moving_offset : kept_offset;
      moving_offset = is_pushed ? kept_offset : moving_offset;
    }
  }

  static EVOX_INLINE void clear(const LaneWindows& windows) {
    for (int64_t i = 0; i <= windows.window; ++i) {
      store(windows.sorted + i * sizeof(V), splat<Keys>(kHighest<Key>));
      store(windows.picks.sorted + i * sizeof(V), Keys{});
    }
  }

  static EVOX_INLINE void finish(const LaneWindows& windows,
                                 const T* /*rows*/,
                                 Signed<V> count,
                                 T* results) {
    const int64_t output = results - reinterpret_cast<T*>(windows.results);
    Key lower[kLanes<T>];
    Key upper[kLanes<T>];
    T shares[kLanes<T>];
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      keep_loop_scalar();
      const QuantilePlace& place = windows.places[count[lane]];
      const std::byte* slot = windows.picks.sorted + place.lower * sizeof(V) + lane * sizeof(T);
      lower[lane] = load<Key>(slot);
      upper[lane] = load<Key>(slot + sizeof(V)) | -static_cast<Key>(!(place.fraction > 0));
      shares[lane] = static_cast<T>(place.fraction);
    }
    const V share = load<V>(shares);
    store(windows.picks.lower + output * sizeof(T), load<Keys>(lower) | (share != share));
    store(windows.picks.upper + output * sizeof(T), load<Keys>(upper));
    store(results, share == share ? share : V{});
  }
};

template <class V>
EVOX_INLINE V unless_short(const LaneWindows& windows, Signed<V> count, V result) {
  const auto least =
      static_cast<Signed<Element<V>>>(smaller(windows.least_count, windows.window + 1));
  return count >= least ? result : splat<V>(kNan<Element<V>>);
}

// Compares the last element with each of the others.
template <class T>
struct Rank {
  using V = Vector<T>;

  static EVOX_INLINE void replace(
      const LaneWindows& /*windows*/, V /*old*/, V /*fresh*/, int64_t /*row*/, int64_t /*held*/) {}
  static EVOX_INLINE void clear(const LaneWindows& /*windows*/) {}

  static EVOX_INLINE void finish(const LaneWindows& windows,
                                 const T* rows,
                                 Signed<V> count,
                                 T* results) {
    const V last = load<V>(rows + (windows.window - 1) * windows.pitch);
    Signed<V> below{};
    Signed<V> not_above{};
#pragma GCC unroll 4
    for (int64_t row = 0; row < windows.window - 1; ++row) {
      const V other = load<V>(rows + row * windows.pitch);
      below -= other < last;
      not_above -= other <= last;
    }
    const V place = __builtin_convertvector(below + not_above, V) / 2 + 1;
    store(results, unless_short(windows, count, last == last ? place : splat<V>(kNan<T>)));
  }
};

template <class T>
struct Last {
  using V = Vector<T>;

  V latest{};

  EVOX_INLINE void replace(
      const LaneWindows& /*windows*/, V /*old*/, V fresh, int64_t /*row*/, int64_t /*held*/) {
    latest = fresh == fresh ? fresh : latest;
  }
  static EVOX_INLINE void clear(const LaneWindows& /*windows*/) {}

  EVOX_INLINE void finish(const LaneWindows& windows,
                          const T* /*rows*/,
                          Signed<V> count,
                          T* results) const {
    store(results, unless_short(windows, count, latest));
  }
};

template <template <class> class Statistic, class T>
void slide(const LaneWindows& given) {
  using V = Vector<T>;
  const LaneWindows windows = given;  // a copy, which the stores cannot change
  const auto* rows = reinterpret_cast<const T*>(windows.rows);
  const auto row = [&](int64_t index) { return load<V>(rows + index * windows.pitch); };
  Statistic<T> statistic;
  Signed<V> count{};
  const auto replace = [&](V old, int64_t index, int64_t held) {
    const V fresh = row(index);
    count += (old == old) - (fresh == fresh);
    statistic.replace(windows, old, fresh, index, held);
  };
  for (int64_t output = 0; output < windows.count; ++output) {
    const int64_t first = output * windows.stride;
    if (output == 0 || windows.stride >= windows.window) {
      count = Signed<V>{};
      statistic.clear(windows);
      for (int64_t held = 0; held < windows.window; ++held) {
        replace(splat<V>(kNan<T>), first + held, held + 1);
      }
    } else {
      for (int64_t old = first - windows.stride; old < first; ++old) {
        replace(row(old), old + windows.window, windows.window);
      }
    }
    statistic.finish(windows, rows + first * windows.pitch, count,
                     reinterpret_cast<T*>(windows.results) + output * windows.pitch);
  }
}

template <class T>
OrderLoop loop_of(Statistic statistic, bool has_picks) {
  return {statistic == Statistic::kRank   ? slide<Rank, T>
          : statistic == Statistic::kLast ? slide<Last, T>
          : has_picks                     ? slide<SortedPicks, T>
                                          : slide<SortedWindow, T>,
          kLanes<T>};
}

}  // namespace

template <Isa>
OrderLoop order_loop(Statistic statistic, DType accumulator, bool has_picks) {
  return accumulator == DType::kFloat32 ? loop_of<float>(statistic, has_picks)
                                        : loop_of<double>(statistic, has_picks);
}

template OrderLoop order_loop<kIsa>(Statistic, DType, bool);

}  // namespace evox_ops::cpu
