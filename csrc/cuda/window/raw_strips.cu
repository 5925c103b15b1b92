// The passes that run in raw strips: means and spreads, and other folds down long columns.

#include "cuda/window/raw_strips.h"

#include "cuda/window/moments.h"

namespace evox_ops::cuda {
namespace {

template <class R>
struct ReducerFold {
  using State = typename R::template State<float>;

  static EVOX_INLINE State identity() {
    return R::template identity<float>();
  }
  static EVOX_INLINE State combine(State a, State b) {
    return Combine<R>{}(a, b);
  }
};

// A computation of reduce_window whose state is one float, and so just like an element.
template <class R>
struct PlainFold : ReducerFold<R> {
  using State = reducers::Single<float>;

  static EVOX_INLINE float padding() {
    return PlainFold::identity().value;
  }
  static EVOX_INLINE State absorb(State state, float x) {
    return PlainFold::combine(state, {x});
  }

  template <class StateOf>
  static EVOX_INLINE Chunk results(ChunkWindows /*windows*/, const StateOf& state_of) {
    return make_pack<kChunkRows>([&](int lane) { return state_of(lane).value; });
  }

  template <class ForEach>
  static EVOX_INLINE void write(const WindowTarget& target, int64_t first, const ForEach& each) {
    target.write<R, float>(first, [&](const auto& write) {
      each([&](int64_t index, float value) { write(index, State{value}); });
    });
  }
};

// A statistic of `rolling`, in the call's only pass.
template <class R>
struct StatisticFold : ReducerFold<R> {
  static EVOX_INLINE float padding() {
    return kNan<float>;
  }

  template <class ForEach>
  static EVOX_INLINE void write(const WindowTarget& target,
                                int64_t /*first*/,
                                const ForEach& each) {
    with_store<float>(target.out, target.dtype, each);
  }
};

// A sum, min or max.
template <class R>
struct CountedFold : StatisticFold<R> {
  using State = reducers::Counted<float>;

  Rolling rolling;

  // As a constant, a sum's statistic rids the kernel of the others that share its reducer.
  EVOX_INLINE StatisticEnds<R, float> ends() const {
    return StatisticEnds<R, float>(
        {R::kSums ? Statistic::kSum : rolling.statistic, rolling.min_count});
  }

  EVOX_INLINE State absorb(State state, float x) const {
    return ends().template absorb<float>(state, x, 0);
  }

  template <class StateOf>
  EVOX_INLINE Chunk results(ChunkWindows /*windows*/, const StateOf& state_of) const {
    return make_pack<kChunkRows>(
        [&](int lane) { return ends().template finish<float>(state_of(lane)); });
  }
};

// The thread folds the middle by itself, since no other need take this branch.
template <class R>
EVOX_OUT_OF_LINE Chunk redo_in_float64(ChunkWindows windows, StatisticEnds<R, double> ends) {
  using State = typename R::template State<double>;
  const auto fold = [&](State state, uint32_t begin, uint32_t end) {
    EVOX_NO_UNROLL
    for (uint32_t row = begin; row < end; ++row) {
      state = ends.template absorb<double>(state, windows.row(row), 0);
    }
    return state;
  };
  State onward = fold(R::template identity<double>(), kChunkRows, windows.window - 1);
  Chunk results{};
  EVOX_NO_UNROLL
  for (int start = 0; start < windows.count; ++start) {
    onward = ends.template absorb<double>(onward, windows.row(start + windows.window - 1), 0);
    const auto result =
        static_cast<float>(ends.template finish<double>(fold(onward, start, kChunkRows)));
    results =
        make_pack<kChunkRows>([&](int lane) { return lane == start ? result : results[lane]; });
  }
  return results;
}

// R is a reducer of moments.h.
template <class R>
struct MomentFold : StatisticFold<R> {
  using State = typename R::template State<float>;

  R reducer;
  StatisticEnds<typename R::Wide, double> wide_ends;

  static EVOX_INLINE State absorb(State state, float x) {
    return R::absorb(state, x);
  }

  template <class StateOf>
  EVOX_INLINE Chunk results(ChunkWindows windows, const StateOf& state_of) const {
    bool are_in_range = true;
    const Chunk results = make_pack<kChunkRows>([&](int lane) {
      const State state = state_of(lane);
      are_in_range &= reducer.is_in_range(state);
      return reducer.result(state);
    });
    return are_in_range ? results : redo_in_float64(windows, wide_ends);
  }
};

template <class Plan, class Fold>
void start(const PassOperands& operands, const Strips& strips, const Fold& fold) {
  const WindowSource& source = operands.source;
  const std::byte* input = source.states != nullptr ? source.states : source.elements;
  const DType dtype = source.states != nullptr ? DType::kFloat32 : source.dtype;
  launch_blocks(strips.block_count(),
                FoldRawStrips<Fold, Plan>{input, dtype, operands.target, {strips}, fold});
}

// Strips narrower than a sector waste some of each read, which costs far less than float64 does.
bool fold_moments(const PassOperands& operands, const WindowPass& pass) {
  const Rolling& rolling = operands.source.rolling;
  for (int column_bits = kSectorBits; column_bits >= 0; --column_bits) {
    const Strips strips(pass, kRawRows, column_bits);
    if (strips.run_length() > 0) {
      continue;
    }
    visit_narrow_moment(rolling, [&]<class R>(const R& reducer) {
      const MomentFold<R> fold{{}, reducer, StatisticEnds<typename R::Wide, double>(rolling)};
      if (strips.are_dense()) {
        start<DenseStrips>(operands, strips, fold);
      } else if (strips.are_columns()) {
        start<ColumnStrips>(operands, strips, fold);
      } else {
        start<Strips>(operands, strips, fold);
      }
    });
    return true;
  }
  return false;
}

// Columns share a block, so strips.cu cuts them short. Other layouts lose less there, and each one
// here would cost the compile time of a kernel for every reducer.
bool fold_columns(const PassOperands& operands, const WindowPass& pass) {
  const Strips strips(pass, kRawRows, kSectorBits);
  if (!strips.are_columns()) {
    return false;
  }
  return operands.reducer.visit([&]<class R, class T>() {
    using State = typename R::template State<T>;
    if constexpr (std::is_same_v<State, reducers::Single<float>>) {
      start<ColumnStrips>(operands, strips, PlainFold<R>{});
      return true;
    } else if constexpr (std::is_same_v<State, reducers::Counted<float>>) {
      if (operands.is_whole_call() && operands.target.picks == nullptr) {
        start<ColumnStrips>(operands, strips, CountedFold<R>{{}, operands.source.rolling});
        return true;
      }
    }
    return false;
  });
}

}  // namespace

bool fold_in_raw_strips(const PassOperands& operands, const WindowPass& pass) {
  return is_narrow_moment(operands) ? fold_moments(operands, pass) : fold_columns(operands, pass);
}

}  // namespace evox_ops::cuda
