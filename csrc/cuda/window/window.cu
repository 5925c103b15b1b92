// reduce_window, one dim after another, with a thread for each output of a pass.
//
// A small window is folded directly. For a wide one, the pass first builds a pyramid: each node of
// a level combines four of the level below. A window is then at most six nodes of each level, so
// it costs O(log w), a sum's error is logarithmic, and the pyramid is a third of the input.

#include <utility>
#include <vector>

#include "core/window/fold.h"
#include "core/window/passes.h"
#include "cuda/base/states.h"
#include "cuda/window/product.h"
#include "cuda/window/span.h"

namespace evox_ops::cuda {
namespace {

constexpr int kFanIn = 4;
constexpr int kMaxDirectNodes = 3 * kFanIn;
// With so many, the top level of any window is short enough to fold directly.
constexpr int kMaxLevels = 32;

// One level, of shape [outer, size, inner]. Along `size`, node row * step + residue belongs to the
// sequence `residue`, and a window is a run of rows in one sequence.
struct Level {
  const std::byte* states;  // null for the operand's own elements
  int64_t size;

  // How many nodes have all of their children in this level.
  int64_t parent_count(int64_t step) const {
    const int64_t rows = size / step;
    return rows / kFanIn * step + (rows % kFanIn == kFanIn - 1 ? size % step : 0);
  }
};

// Where a thread stands in a level, apart from its row.
struct Sequence {
  int64_t outer;
  int64_t residue;
  int64_t inner;
};

// All of a pass that does not depend on its reducer.
struct Pass {
  WindowSpans spans;
  Divisor inner;
  const std::byte* elements;
  const std::byte* weights;
  DType dtype;
  int level_count = 0;
  Level levels[kMaxLevels]{};

  // The state of rows [row, row + count) of a level, for a count from 1 to kFanIn.
  template <class R, class T>
  EVOX_INLINE auto fold_rows(int level, Sequence sequence, int64_t row, int count) const {
    using State = typename R::template State<T>;
    const int64_t step = spans.step().value();
    const int64_t first = sequence.outer * levels[level].size + row * step + sequence.residue;
    // Spare lanes read the last row again, so that no load has to wait for a branch.
    const auto offsets = make_pack<kFanIn>([&](int lane) {
      return (first + smaller(lane, count - 1) * step) * inner.value() + sequence.inner;
    });
    const auto* stored = reinterpret_cast<const State*>(levels[level].states);
    const auto states = stored != nullptr
                            ? make_pack<kFanIn>([&](int lane) { return stored[offsets[lane]]; })
                            : lift<R, T>(offsets);
    return combine_all<R>(make_pack<kFanIn>(
        [&](int lane) { return lane < count ? states[lane] : R::template identity<T>(); }));
  }

  template <class R, class T>
  EVOX_INLINE auto lift(const Pack<int64_t, kFanIn>& offsets) const {
    using State = typename R::template State<T>;
    const auto x = gather<T>(elements, dtype, offsets);
    if constexpr (std::is_same_v<R, reducers::LogSumExp>) {
      if (weights != nullptr) {
        const auto factors = gather<T>(weights, dtype, offsets);
        return make_pack<kFanIn>([&](int lane) { return State{x[lane], factors[lane]}; });
      }
    }
    return make_pack<kFanIn>(
        [&](int lane) { return R::lift(x[lane], static_cast<Signed<T>>(offsets[lane])); });
  }
};

// Builds the level above the pass's last.
template <class R, class T>
struct BuildLevel {
  Pass pass;
  Divisor size;
  typename R::template State<T>* target;

  EVOX_INLINE void operator()(int64_t index) const {
    const auto [rest, inner] = pass.inner.divide(index);
    const auto [outer, node] = size.divide(rest);
    const auto [row, residue] = pass.spans.step().divide(node);
    target[index] =
        pass.fold_rows<R, T>(pass.level_count - 1, {outer, residue, inner}, row * kFanIn, kFanIn);
  }
};

// What the last pass does with each window's state.
struct Finish {
  WindowResult result;
  const std::byte* inits;  // null for a constant
  Bits128 constant;
  Divisor outputs_per_init;
  DType init_dtype;
  std::byte* out;
  int64_t* picks;

  template <class R, class T>
  EVOX_INLINE void write(int64_t index, typename R::template State<T> state) const {
    const auto* source = inits != nullptr ? inits : reinterpret_cast<const std::byte*>(&constant);
    const T init = gather<T, 1>(source, init_dtype, {outputs_per_init.divide(index).quotient})[0];
    if constexpr (R::kIndexed) {
      state = finish_window<R>(state, init);
      picks[index] = state.extra;
      if (out != nullptr) {
        put(out, init_dtype, index, state.value);
      }
    } else if constexpr (std::is_same_v<R, reducers::LogSumExp>) {
      put(out, init_dtype, index,
          result == WindowResult::kExpSums ? finish_exp_sum(state, init)
                                           : finish_window<R>(state, init).value);
    } else {
      put(out, init_dtype, index, finish_window<R>(state, init).value);
    }
  }
};

template <class R, class T>
struct FoldWindows {
  using State = typename R::template State<T>;

  Pass pass;
  Divisor out_size;
  State* target;  // null in the last pass
  Finish finish;

  EVOX_INLINE void operator()(int64_t index) const {
    const auto [rest, inner] = pass.inner.divide(index);
    const auto [outer, output] = out_size.divide(rest);
    const WindowSpan span = pass.spans.of(output);
    State state = R::template identity<T>();
    if (span.count > 0) {
      const auto [row, residue] = pass.spans.step().divide(span.first);
      state = fold({outer, residue, inner}, row, row + span.count);
    }
    if (target != nullptr) {
      target[index] = state;
    } else {
      finish.write<R, T>(index, state);
    }
  }

  // Takes from either end the rows that have no whole parent in the window, and then climbs.
  EVOX_INLINE State fold(Sequence sequence, int64_t begin, int64_t end) const {
    State state = R::template identity<T>();
    EVOX_NO_UNROLL
    for (int level = 0; begin < end;) {
      const auto head = static_cast<int>(-begin & (kFanIn - 1));
      const auto tail = static_cast<int>(end & (kFanIn - 1));
      int64_t row = begin;
      int count = 0;
      if (end - begin <= kMaxDirectNodes) {
        count = static_cast<int>(smaller<int64_t>(end - begin, kFanIn));
        begin += count;
      } else if (head != 0) {
        count = head;
        begin += head;
      } else if (tail != 0) {
        count = tail;
        row = end -= tail;
      } else {
        ++level;
        begin /= kFanIn;
        end /= kFanIn;
        continue;
      }
      state = R::combine(state, pass.fold_rows<R, T>(level, sequence, row, count));
    }
    return state;
  }
};

template <class R, class T>
void run_steps(const WindowCall& call, const std::vector<WindowPass>& steps, const Finish& finish) {
  using State = typename R::template State<T>;
  Scratch<State> source;
  for (const WindowPass& step : steps) {
    Pass pass{WindowSpans(step.axis), Divisor(step.inner), call.input.data, call.weights.data,
              call.input.dtype};
    pass.levels[pass.level_count++] = {reinterpret_cast<std::byte*>(source.data()), step.axis.size};
    std::vector<Scratch<State>> pyramid;
    for (int64_t reach = pass.spans.reach(); reach > kMaxDirectNodes; reach /= kFanIn) {
      const int64_t size =
          pass.levels[pass.level_count - 1].parent_count(pass.spans.step().value());
      const int64_t count = step.outer * size * step.inner;
      State* level = pyramid.emplace_back(count).data();
      launch(count, BuildLevel<R, T>{pass, Divisor(size), level});
      pass.levels[pass.level_count++] = {reinterpret_cast<std::byte*>(level), size};
    }
    const int64_t count = step.output_count();
    Scratch<State> target = &step == &steps.back() ? Scratch<State>() : Scratch<State>(count);
    launch(count, FoldWindows<R, T>{pass, Divisor(step.axis.out_size), target.data(), finish});
    source = std::move(target);
  }
}

void reduce_window(const WindowCall& call) {
  std::vector<WindowAxis> axes = call.axes;
  std::vector<WindowPass> steps;
  plan_passes(1, axes, steps);
  const Finish finish{call.result,
                      call.init.data,
                      call.init.constant,
                      Divisor(call.output_count() / call.init_count),
                      call.init.dtype,
                      call.out.data,
                      reinterpret_cast<int64_t*>(call.picks.data)};
  visit_computation(call.computation, call.result, call.accumulator(),
                    [&]<class R, class T>() { run_steps<R, Widened<T>>(call, steps, finish); });
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::WindowKernels evox_ops::WindowKernels::EVOX_CUDA_TABLE{cuda::reduce_window,
                                                                       cuda::window_product};
