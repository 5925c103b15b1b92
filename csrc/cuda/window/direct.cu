// Small windows, over one dim or two at once. Neighbouring threads' windows overlap in the cache.

#include "cuda/window/moments.h"
#include "cuda/window/pass.h"

namespace evox_ops::cuda {
namespace {

// A thread has this many loads in flight.
constexpr int kBatch = 4;

struct DirectWindows {
  WindowSource source;
  DirectShape shape;
  Runs runs;
  Divisor inner{shape.inner};
  Divisor out_columns{shape.columns.axis().out_size};
  Divisor middle{shape.middle};
  Divisor out_rows{shape.rows.axis().out_size};

  template <class R, class T, int kLanes = kBatch>
  EVOX_INLINE auto fold(int64_t index) const {
    using State = typename R::template State<T>;
    int64_t outer = index;
    const auto take = [&](const Divisor& size) {
      const Divisor::Result split =
          size.value() == 1 ? Divisor::Result{outer, 0} : size.divide(outer);
      outer = split.quotient;
      return split.remainder;
    };
    const int64_t channel = take(inner);
    WindowSpan columns = shape.columns.of(take(out_columns));
    const int64_t plane = take(middle);
    const WindowSpan rows = shape.rows.of(take(out_rows));

    State state = R::template identity<T>();
    if (runs.states != nullptr && columns.count > 0) {
      state = runs.of<State>(columns, outer, channel, shape.inner);
      columns = {columns.first + runs.length * runs.step, columns.count - runs.length};
    }
    EVOX_NO_UNROLL
    for (int row = 0; row < rows.count && columns.count > 0; ++row) {
      const int64_t place = outer * shape.rows.axis().size + rows.first + row * shape.rows.step();
      const int64_t line = (place * shape.middle + plane) * shape.columns.axis().size;
      state = fold_line<R, T, kLanes>(state, (line + columns.first) * shape.inner + channel,
                                      static_cast<int>(columns.count));
    }
    return state;
  }

  template <class R, class T, int kLanes, class State>
  EVOX_INLINE State fold_line(State state, int64_t first, int count) const {
    // A step that is never taken may be vast.
    const int64_t step = smaller(shape.columns.step(), shape.columns.axis().size) * shape.inner;
    EVOX_NO_UNROLL
    for (; count > 0; count -= kLanes, first += kLanes * step) {
      const auto states = source.read<R, T, kLanes>([&](int lane) { return first + lane * step; },
                                                    [&](int lane) { return lane < count; });
      state = Combine<R>{}(state, combine_all<R>(states));
    }
    return state;
  }
};

template <class R, class T>
struct FoldDirectly {
  DirectWindows windows;
  WindowTarget target;

  EVOX_INLINE void operator()(int64_t index) const {
    const auto state = windows.fold<R, T>(index);
    target.write<R, T>(index, [&](const auto& write) { write(index, state); });
  }
};

// R is a reducer of moments.h.
template <class R>
struct FoldMomentsDirectly {
  DirectWindows windows;
  WindowTarget target;
  R reducer;

  EVOX_INLINE void operator()(int64_t index) const {
    const auto state = windows.fold<R, float>(index);
    put(target.out, target.dtype, index,
        reducer.is_in_range(state) ? reducer.result(state) : redo_in_float64(index));
  }

  // One element at a time, since its registers count against the whole kernel.
  EVOX_OUT_OF_LINE float redo_in_float64(int64_t index) const {
    using Wide = typename R::Wide;
    const StatisticEnds<Wide, double> ends(target.rolling);
    return static_cast<float>(ends.template finish<double>(windows.fold<Wide, double, 1>(index)));
  }
};

}  // namespace

void fold_directly(const PassOperands& operands, const DirectShape& shape, const Runs& runs) {
  const int64_t count = shape.outer * shape.rows.axis().out_size * shape.middle *
                        shape.columns.axis().out_size * shape.inner;
  const DirectWindows windows{operands.source, shape, runs};
  if (is_narrow_moment(operands)) {
    visit_narrow_moment(operands.source.rolling, [&]<class R>(const R& reducer) {
      launch(count, FoldMomentsDirectly<R>{windows, operands.target, reducer});
    });
    return;
  }
  operands.reducer.visit(
      [&]<class R, class T>() { launch(count, FoldDirectly<R, T>{windows, operands.target}); });
}

}  // namespace evox_ops::cuda
