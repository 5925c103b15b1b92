// reduce, nanmin and nanmax. Each pass splits what is left of every output into interleaved parts,
// and a thread folds one part into a state. The last pass has one part, and writes the result.
// Parts are short, so a sum's error is logarithmic, and the plan depends on the layout alone.

#include <utility>

#include "core/reduce/kernels.h"
#include "cuda/base/indexing.h"
#include "cuda/base/states.h"

namespace evox_ops::cuda {
namespace {

constexpr int64_t kMaxPartLength = 64;
// A thread has this many loads in flight.
constexpr int kBatch = 8;

// Numbers the items of all outputs in the order of the input's memory, for threads and states
// alike.
struct Arrangement {
  bool by_rows;  // whether one output's items are neighbours
  Divisor outputs;
  Divisor items;

  int64_t count() const {
    return outputs.value() * items.value();
  }
  EVOX_INLINE int64_t index(int64_t output, int64_t item) const {
    return by_rows ? output * items.value() + item : item * outputs.value() + output;
  }

  // The parts into which a pass folds these items.
  Arrangement parts() const {
    // Eight neighbouring float32 loads fill a 32-byte sector, but each part costs a state.
    const int64_t for_coalescing = by_rows ? smaller<int64_t>(items.value() / 16, 8) : 1;
    const int64_t count = ceil_div(items.value(), kMaxPartLength);
    return {by_rows, outputs, Divisor(larger(count, for_coalescing))};
  }
};

// All of a call that does not depend on its reducer.
struct Plan {
  Scaling scaling;
  double correction;
  const std::byte* input;
  DType input_dtype;
  std::byte* values;
  DType values_dtype;
  int64_t* indices;
  Arrangement elements{};
  LoopTable<2 * kMaxLoops + 2> loops;
  Nest kept_input{};
  Nest kept_output{};
  Nest reduced_input{};
  Nest reduced_index{};

  explicit Plan(const ReduceCall& call)
      : scaling(traits_of(call.reduction).scaling),
        correction(call.correction),
        input(call.input.data),
        input_dtype(call.input.dtype),
        values(call.values.data),
        values_dtype(call.values.dtype),
        indices(reinterpret_cast<int64_t*>(call.indices.data)) {
    Layout kept = call.kept_layout();
    Layout reduced = call.reduced_layout();
    kept_input = loops.add(kept, 0);
    kept_output = loops.add(kept, 1);
    reduced_input = loops.add(reduced, 0);
    reduced_index = loops.add(reduced, 1);
    elements = {false, Divisor(kept.count()), Divisor(reduced.count())};
    const int64_t across = kept.take().strides[0];
    const int64_t along = reduced.take().strides[0];
    elements.by_rows = across == 0 || (along != 0 && along < across);
  }
};

template <class R>
inline constexpr bool kMayRescale = R::kScaling.degree > 0;

template <class R, class T>
struct FoldParts {
  using State = typename R::template State<T>;

  Plan plan;
  // Whether this computes again, from scaled elements, the results that left T's range.
  bool is_rescaling;
  Arrangement items;
  Arrangement parts;
  const State* source;  // null in the first pass
  State* target;        // null in the last

  EVOX_INLINE void operator()(int64_t index) const {
    const auto [outer, inner] = (parts.by_rows ? parts.items : parts.outputs).divide(index);
    const int64_t output = parts.by_rows ? outer : inner;
    const T scale = scale_of(output);
    if (is_rescaling && scale == 1) {
      return;
    }
    const State state = fold(output, parts.by_rows ? inner : outer, scale);
    if (target != nullptr) {
      target[index] = state;
    } else {
      finish(output, state, scale);
    }
  }

  // Only the last pass changes a result, in the one thread that reads it there.
  EVOX_INLINE T scale_of(int64_t output) const {
    if constexpr (kMayRescale<R>) {
      if (is_rescaling) {
        const Rescaling<T> rescaling{plan.scaling};
        const T result = first_result(output);
        if (rescaling.must_shrink(result)) {
          return Rescaling<T>::kShrink;
        }
        if (rescaling.must_grow(result)) {
          return Rescaling<T>::kGrow;
        }
      }
    }
    return 1;
  }

  EVOX_INLINE T first_result(int64_t output) const {
    const int64_t offset = plan.loops.offset(plan.kept_output, output);
    return gather<T, 1>(plan.values, plan.values_dtype, {offset})[0];
  }

  EVOX_INLINE State fold(int64_t output, int64_t item, T scale) const {
    const int64_t step = parts.items.value();
    const std::byte* input =
        plan.input + plan.loops.offset(plan.kept_input, output) * size_of(plan.input_dtype);
    State state = R::template identity<T>();
    EVOX_NO_UNROLL
    for (; item + (kBatch - 1) * step < items.items.value(); item += kBatch * step) {
      state = R::combine(state, fold_batch<kBatch>(input, output, item, scale));
    }
    EVOX_NO_UNROLL
    for (; item < items.items.value(); item += step) {
      state = R::combine(state, fold_batch<1>(input, output, item, scale));
    }
    return state;
  }

  template <int kLanes>
  EVOX_INLINE State
  fold_batch(const std::byte* input, int64_t output, int64_t first, T scale) const {
    const auto batch =
        make_pack<kLanes>([&](int lane) { return first + lane * parts.items.value(); });
    if (source != nullptr) {
      return combine_all<R>(
          make_pack<kLanes>([&](int lane) { return source[items.index(output, batch[lane])]; }));
    }
    const auto x =
        gather<T>(input, plan.input_dtype, plan.loops.offsets(plan.reduced_input, batch));
    const auto indices = R::kIndexed ? plan.loops.offsets(plan.reduced_index, batch) : batch;
    return combine_all<R>(make_pack<kLanes>([&](int lane) {
      return R::lift(kMayRescale<R> ? x[lane] * scale : x[lane],
                     static_cast<Signed<T>>(indices[lane]));
    }));
  }

  EVOX_INLINE void finish(int64_t output, State state, T scale) const {
    const int64_t offset = plan.loops.offset(plan.kept_output, output);
    if (plan.values != nullptr) {
      T result = R::finish(state, Tally{plan.elements.items.value(), plan.correction});
      if constexpr (kMayRescale<R>) {
        if (is_rescaling) {
          result = Rescaling<T>{plan.scaling}.unscaled(first_result(output), result, scale);
        }
      }
      put(plan.values, plan.values_dtype, offset, result);
    }
    if constexpr (R::kIndexed) {
      if (plan.indices != nullptr) {
        plan.indices[offset] = state.extra;
      }
    }
  }
};

template <class R, class T>
void run_passes(const Plan& plan, bool is_rescaling) {
  using State = typename R::template State<T>;
  Scratch<State> source;
  for (Arrangement items = plan.elements;;) {
    const Arrangement parts = items.parts();
    const bool is_last = parts.items.value() == 1;
    Scratch<State> target = is_last ? Scratch<State>() : Scratch<State>(parts.count());
    launch(parts.count(),
           FoldParts<R, T>{plan, is_rescaling, items, parts, source.data(), target.data()});
    if (is_last) {
      return;
    }
    source = std::move(target);
    items = parts;
  }
}

void reduce(const ReduceCall& call) {
  const Plan plan(call);
  const DType accumulator =
      accumulator_dtype(call.reduction, call.input.dtype, plan.elements.items.value());
  visit_reduction(call.reduction, accumulator, [&]<class R, class T>() {
    run_passes<R, Widened<T>>(plan, /*is_rescaling=*/false);
    // The host cannot know whether any result needs it. Threads of the others return at once.
    if (may_need_rescaling(call.reduction, call.input.dtype)) {
      run_passes<R, Widened<T>>(plan, /*is_rescaling=*/true);
    }
  });
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::ReduceKernels evox_ops::ReduceKernels::EVOX_CUDA_TABLE{cuda::reduce};
