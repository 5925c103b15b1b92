#include "cpu/window/pooling/loops.h"

#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

template <class R, class T, int kVectors>
EVOX_INLINE void pick_strip(const WindowRun& run, int64_t first, int64_t output) {
  using V = Vector<T>;
  typename R::template State<V> states[kVectors];
  for (auto& state : states) {
    state = {splat<V>(load<T>(run.init)), splat<Signed<V>>(-1)};
  }
  for (int64_t row = 0; row < run.taps.rows; ++row) {
    int64_t offset = first + row * run.tap_steps.row;
    for (int64_t tap = 0; tap < run.taps.columns; ++tap, offset += run.tap_steps.column) {
      keep_loop_scalar();
      const T* elements = reinterpret_cast<const T*>(run.input) + offset;
      const auto index = splat<Signed<V>>(static_cast<Signed<T>>(offset));
#pragma GCC unroll 4
      for (int64_t i = 0; i < kVectors; ++i) {
        prefetch<Cache::kSecond>(elements + i * kLanes<T>, 2 * kPrefetchBytes);
        states[i] = R::append(states[i], R::lift(load<V>(elements + i * kLanes<T>), index));
      }
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < kVectors; ++i) {
    const auto lanes = iota<Signed<V>>() + static_cast<Signed<T>>(i * kLanes<T>);
    prefetch<Cache::kSecond>(run.picks + output + i * kLanes<T>, 2 * kPrefetchBytes);
    Signed<T> picks[kLanes<T>];
    store(picks, states[i].extra + (states[i].extra < 0 ? Signed<V>{} : lanes));
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      run.picks[output + i * kLanes<T> + lane] = picks[lane];
    }
    if (run.values != nullptr) {
      store(reinterpret_cast<T*>(run.values) + output + i * kLanes<T>, states[i].value);
    }
  }
}

// The last strip overlaps its neighbour, and writes the same results again.
template <class R, class T, int kVectors>
void pick_strips(const WindowRun run) {  // NOLINT(*-value-param): stores cannot change a copy
  constexpr int64_t kWidth = int64_t{kVectors} * kLanes<T>;
  for (int64_t window = 0; window < run.count; ++window) {
    for (int64_t next = 0; next < run.channels; next += kWidth) {
      const int64_t channel = smaller(next, run.channels - kWidth);
      pick_strip<R, T, kVectors>(run, run.first + window * run.step + channel,
                                 window * run.channels + channel);
    }
  }
}

template <class R, class T>
void pick(const WindowRun& run) {
  constexpr int kWide = kIsTuned ? 4 : 1;
  (run.channels >= kWide * kLanes<T> ? pick_strips<R, T, kWide> : pick_strips<R, T, 1>)(run);
}

}  // namespace

template <Isa>
PickLoop pick_loop(Computation computation, DType dtype) {
  return visit_row(computation, [=]<class R>(ComputationRow<R>) -> PickLoop {
    if constexpr (R::kAlgebra == Algebra::kSelection) {
      return dtype == DType::kFloat32 ? pick<reducers::Arg<R>, float>
                                      : pick<reducers::Arg<R>, double>;
    } else {
      return nullptr;
    }
  });
}

template PickLoop pick_loop<kIsa>(Computation, DType);

}  // namespace evox_ops::cpu
