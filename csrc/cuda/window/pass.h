// What a pass of reduce_window or rolling reads and writes, whichever kernel runs it.
#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "core/rolling/statistic.h"
#include "core/window/computation.h"
#include "core/window/form.h"
#include "core/window/states.h"
#include "cuda/base/states.h"
#include "cuda/window/span.h"

namespace evox_ops::cuda {

// A thread folds windows of up to this many elements of one dim by itself.
inline constexpr int kMaxDirectReach = 16;

// A call's reducer, for code that is not a template on it.
struct WindowReducer {
  DType accumulator;
  // A statistic of `rolling`, or else a computation of `reduce_window`.
  std::optional<Statistic> statistic;
  Computation computation{};
  WindowResult result{};

  // Calls `visitor.template operator()<R, T>()`.
  template <class Visitor>
  decltype(auto) visit(const Visitor& visitor) const {
    if (statistic) {
      return visit_statistic(*statistic, accumulator, [&]<class R, class T>() {
        // A mean or a variance never comes with float32, so it needs no such kernels.
        using Wide = std::conditional_t<R::kAlgebra == Algebra::kReal, double, T>;
        return visitor.template operator()<R, Wide>();
      });
    }
    return visit_reducer(computation, result, [&]<class Reducer>() {
      return visit_states<Reducer>(
          result == WindowResult::kPicks, accumulator,
          [&]<class R, class T>() { return visitor.template operator()<R, Widened<T>>(); });
    });
  }

  int64_t state_bytes() const {
    return visit(
        [&]<class R, class T>() { return int64_t{sizeof(typename R::template State<T>)}; });
  }
};

// The operand's elements, or the states that an earlier pass left.
struct WindowSource {
  const std::byte* states;  // null for elements
  const std::byte* elements;
  const std::byte* weights;
  DType dtype;
  Rolling rolling;

  // The states at `offset(lane)`, or the identity where `is_real(lane)` fails.
  template <class R, class T, int kLanes, class Offset, class IsReal>
  EVOX_INLINE auto read(const Offset& offset, const IsReal& is_real) const {
    using State = typename R::template State<T>;
    const auto or_identity = [&](const auto& state_of) {
      return make_pack<kLanes>(
          [&](int lane) { return is_real(lane) ? state_of(lane) : R::template identity<T>(); });
    };
    if (states != nullptr) {
      return or_identity(
          [&](int lane) { return reinterpret_cast<const State*>(states)[offset(lane)]; });
    }
    const auto read_real = [&]<class Stored>(int lane, const Stored* data) {
      return is_real(lane) ? data[offset(lane)] : Stored{};
    };
    const auto x = gather<T, kLanes>(elements, dtype, read_real);
    if constexpr (kTakesWeights<R>) {
      if (weights != nullptr) {
        const auto factors = gather<T, kLanes>(weights, dtype, read_real);
        return or_identity([&](int lane) { return lift_weighted<R>(x[lane], factors[lane]); });
      }
    }
    return or_identity([&](int lane) {
      [[maybe_unused]] const auto index = static_cast<Signed<T>>(offset(lane));
      if constexpr (std::is_same_v<R, reducers::Distances>) {
        return R::weigh(x[lane], T{1});
      } else if constexpr (reducers::kIsCounted<R>) {
        return StatisticEnds<R, T>(rolling).lift(x[lane], index);
      } else {
        return R::lift(x[lane], index);
      }
    });
  }
};

// States for a later pass, or the call's results.
struct WindowTarget {
  std::byte* states;  // null for results
  WindowResult result{};
  DType dtype{};
  const std::byte* inits = nullptr;  // null for a constant
  Bits128 constant{};
  Divisor outputs_per_init{};
  std::byte* out = nullptr;
  int64_t* picks = nullptr;
  Rolling rolling{};
  Divisor index_step{rolling.index_step};
  Divisor index_count{rolling.index_count};

  // Calls `for_each(write)`, which calls `write(index, state)` for outputs that have the same init
  // value as output `first`.
  template <class R, class T, class ForEach>
  EVOX_INLINE void write(int64_t first, const ForEach& for_each) const {
    using State = typename R::template State<T>;
    if (states != nullptr) {
      for_each(
          [&](int64_t index, State state) { reinterpret_cast<State*>(states)[index] = state; });
    } else if constexpr (reducers::kIsCounted<R>) {
      write_statistics<R, T>(for_each);
    } else {
      write_folds<R, T>(first, for_each);
    }
  }

  template <class R, class T, class ForEach>
  EVOX_INLINE void write_statistics(const ForEach& for_each) const {
    using State = typename R::template State<T>;
    const StatisticEnds<R, T> ends(rolling);
    if (R::kIndexed || (std::is_same_v<R, reducers::CountedSum> && picks != nullptr)) {
      for_each([&](int64_t index, State state) {
        const int64_t integer = bit_cast<Signed<T>>(ends.template finish<T>(state));
        picks[index] = R::kIndexed && integer >= 0
                           ? index_count.divide(index_step.divide(integer).quotient).remainder
                           : integer;
      });
    } else if constexpr (!R::kIndexed) {
      with_store<T>(out, dtype, [&](const auto& store) {
        for_each([&](int64_t index, State state) { store(index, ends.template finish<T>(state)); });
      });
    }
  }

  template <class R, class T, class ForEach>
  EVOX_INLINE void write_folds(int64_t first, const ForEach& for_each) const {
    using State = typename R::template State<T>;
    const T init = get<T>(inits != nullptr ? inits : reinterpret_cast<const std::byte*>(&constant),
                          dtype, outputs_per_init.divide(first).quotient);
    with_store<T>(out, dtype, [&](const auto& store) {
      for_each([&](int64_t index, State state) {
        if constexpr (R::kIndexed) {
          state = finish_window<R>(state, init);
          picks[index] = state.extra;
          if (out != nullptr) {
            store(index, state.value);
          }
        } else if constexpr (std::is_same_v<R, reducers::Distances>) {
          store(index, finish_shifted<R>(state, init));
        } else if constexpr (std::is_same_v<R, reducers::LogSumExp>) {
          store(index, result == WindowResult::kExpSums ? finish_shifted<R>(state, init)
                                                        : finish_window<R>(state, init).value);
        } else {
          store(index, finish_window<R>(state, init).value);
        }
      });
    });
  }
};

// The state of every run of `length` elements in a sequence, those that stick out at either end
// included. They are the outputs of `axis()`, and so are numbered by their last place.
struct Runs {
  const std::byte* states = nullptr;
  int64_t size = 0;
  int64_t step = 1;
  int64_t length = 1;

  EVOX_INLINE WindowAxis axis() const {
    const int64_t overhang = (length - 1) * step;
    return {size, size + overhang, length, 1, overhang, 1, step};
  }

  // The state of a span's first `length` elements. A shorter one touches an end of its sequence.
  template <class State>
  EVOX_INLINE State of(WindowSpan span, int64_t outer, int64_t column, int64_t inner) const {
    const int64_t count = span.first < step ? smaller(span.count, length) : length;
    const int64_t last = span.first + (count - 1) * step;
    return reinterpret_cast<const State*>(
        states)[(outer * axis().out_size + last) * inner + column];
  }
};

struct PassOperands {
  WindowReducer reducer;
  WindowSource source;
  WindowTarget target;

  // Whether the pass goes from the call's elements straight to its results.
  bool is_whole_call() const {
    return source.states == nullptr && target.states == nullptr;
  }
};

// Windows over two dims of [outer, rows, middle, columns, inner].
struct DirectShape {
  int64_t outer;
  WindowSpans rows;
  int64_t middle;
  WindowSpans columns;
  int64_t inner;
};

// A thread folds each window. With `runs`, which run along the columns, it starts from one of
// those.
void fold_directly(const PassOperands& operands, const DirectShape& shape, const Runs& runs = {});

}  // namespace evox_ops::cuda
