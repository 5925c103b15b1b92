// reduce, nanmin and nanmax. A thread folds interleaved items of a line, and its team the rest.

#include <type_traits>
#include <utility>

#include "core/base/order.h"
#include "cuda/base/states.h"
#include "cuda/block/reduce.h"
#include "cuda/reduce/plan.h"

namespace evox_ops::cuda {
namespace {

// Folds the elements as they are, shrunk and grown, all at once: the host cannot know whether a
// result will leave its type's range, and arithmetic is cheaper than reading them again.
template <class R>
struct AtEachScale : reducers::Defaults {
  using SkippingNan = typename R::SkippingNan;
  static constexpr int kScales = R::kScaling.underflows ? 3 : 2;

  template <class T>
  struct State {
    typename R::template State<T> at[kScales];
  };

  template <class T>
  static EVOX_INLINE T scale(int number) {
    return number == 0 ? T{1} : (number == 1 ? Rescaling<T>::kShrink : Rescaling<T>::kGrow);
  }

  template <class T, class Function>
  static EVOX_INLINE State<T> at_each(const Function& function) {
    State<T> state;
    EVOX_UNROLL
    for (int number = 0; number < kScales; ++number) {
      state.at[number] = function(number);
    }
    return state;
  }

  template <class T>
  static EVOX_INLINE State<T> identity() {
    return at_each<T>([](int /*number*/) { return R::template identity<T>(); });
  }
  template <class T>
  static EVOX_INLINE State<T> lift(T x, Signed<T> index) {
    return at_each<T>([&](int number) { return R::lift(x * scale<T>(number), index); });
  }
  template <class T>
  static EVOX_INLINE State<T> combine(const State<T>& a, const State<T>& b) {
    return at_each<T>([&](int number) { return R::combine(a.at[number], b.at[number]); });
  }
  template <class T>
  static EVOX_INLINE T finish(const State<T>& state, Tally tally) {
    const Rescaling<T> rescaling{R::kScaling};
    const T first = R::finish(state.at[0], tally);
    const bool shrinks = rescaling.must_shrink(first);
    if (!shrinks && !rescaling.must_grow(first)) {
      return first;
    }
    const T scaled = R::finish(shrinks ? state.at[1] : state.at[kScales - 1], tally);
    return rescaling.unscaled(first, scaled, scale<T>(shrinks ? 1 : 2));
  }
};

// The range of the elements bounds a mean at either scale, so only the sum is kept twice.
template <>
struct AtEachScale<reducers::Average> : reducers::Defaults {
  using R = reducers::Average;
  using SkippingNan = R::SkippingNan;

  template <class T>
  struct State {
    R::State<T> plain;
    T shrunk_sum;
  };

  template <class T>
  static EVOX_INLINE State<T> identity() {
    return {R::identity<T>(), R::identity<T>().value};
  }
  template <class T>
  static EVOX_INLINE State<T> lift(T x, Signed<T> index) {
    return {R::lift(x, index), x * Rescaling<T>::kShrink};
  }
  template <class T>
  static EVOX_INLINE State<T> combine(const State<T>& a, const State<T>& b) {
    return {R::combine(a.plain, b.plain), a.shrunk_sum + b.shrunk_sum};
  }
  template <class T>
  static EVOX_INLINE T finish(const State<T>& state, Tally tally) {
    constexpr T kShrink = Rescaling<T>::kShrink;
    const T first = R::finish(state.plain, tally);
    const R::State<T> shrunk{state.shrunk_sum, state.plain.low * kShrink,
                             state.plain.high * kShrink};
    return Rescaling<T>{R::kScaling}.must_shrink(first) ? R::finish(shrunk, tally) / kShrink
                                                        : first;
  }
};

// What the first pass reads, and what the last writes.
struct Tensors {
  const std::byte* input;
  DType input_dtype;
  std::byte* values;
  DType values_dtype;
  int64_t* indices;
  Tally tally;
  bool skips_nan;
};

template <class R, class T>
struct FoldLines {
  using State = typename R::template State<T>;
  using Shared = TeamSpace<State>;
  static constexpr int kThreads = kBlockSize;

  Tensors tensors;
  const State* source;  // null in the first pass
  State* target;        // null in the last
  ReducePass pass;
  T in_place_of_nan;

  int64_t rounds() const {
    return larger(pass.items_per_thread() / (source != nullptr ? 1 : kBatch), 1);
  }

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const ReducePass::Part part = pass.part_of(block);
    const State state = reduce_team(block, pass.teams(), fold(part), Combine<R>{}, shared);
    if (!part.exists || pass.teams().member(block) != 0) {
      return;
    }
    if (target != nullptr) {
      target[part.target] = state;
      return;
    }
    if (tensors.values != nullptr) {
      put(tensors.values, tensors.values_dtype, part.target, R::finish(state, tensors.tally));
    }
    if constexpr (R::kIndexed) {
      if (tensors.indices != nullptr) {
        tensors.indices[part.target] = tensors.skips_nan ? index_of_number(state) : state.extra;
      }
    }
  }

  EVOX_INLINE State fold(ReducePass::Part part) const {
    State state = R::template identity<T>();
    const auto advance = [&](int count) {
      part.source += count * pass.source_step();
      part.index += count * pass.index_step();
      part.count -= count;
    };
    if (source != nullptr) {
      EVOX_NO_UNROLL
      for (; part.count > 0; advance(1)) {
        state = Combine<R>{}(state, source[part.source]);
      }
      return state;
    }
    EVOX_NO_UNROLL
    for (; part.count >= kBatch; advance(kBatch)) {
      state = Combine<R>{}(state, fold_batch</*kIsWhole=*/true>(part));
    }
    return part.count > 0 ? Combine<R>{}(state, fold_batch</*kIsWhole=*/false>(part)) : state;
  }

  template <bool kIsWhole>
  EVOX_INLINE State fold_batch(const ReducePass::Part& part) const {
    const auto exists = [&](int lane) { return kIsWhole || lane < part.count; };
    const auto x = gather<T, kBatch>(
        tensors.input, tensors.input_dtype, [&]<class Stored>(int lane, const Stored* elements) {
          return exists(lane) ? (elements + part.source)[lane * pass.source_step()] : Stored{};
        });
    const auto lift = [&](int lane) {
      const T element = kSkipsByStandIn<R, T> && is_nan(x[lane]) ? in_place_of_nan : x[lane];
      const auto index = static_cast<Signed<T>>(part.index + lane * pass.index_step());
      return exists(lane) ? R::lift(element, index) : R::template identity<T>();
    };
    // A tree of so large states would not fit the registers.
    if constexpr (sizeof(State) > 8 * sizeof(T)) {
      State state = lift(0);
      EVOX_UNROLL
      for (int lane = 1; lane < kBatch; ++lane) {
        state = R::combine(state, lift(lane));
      }
      return state;
    } else {
      return append_all<R>(make_pack<kBatch>(lift));
    }
  }
};

template <class R, class T>
void run_passes(const Tensors& tensors, ReducePass pass, T in_place_of_nan) {
  using State = typename R::template State<T>;
  Scratch<State> source;
  for (;; pass = pass.next()) {
    Scratch<State> target = pass.is_last() ? Scratch<State>() : Scratch<State>(pass.target_count());
    launch_blocks(pass.block_count(),
                  FoldLines<R, T>{tensors, source.data(), target.data(), pass, in_place_of_nan});
    if (pass.is_last()) {
      return;
    }
    source = std::move(target);
  }
}

void reduce(const ReduceCall& call) {
  const Tensors tensors{call.input.data,
                        call.input.dtype,
                        call.values.data,
                        call.values.dtype,
                        reinterpret_cast<int64_t*>(call.indices.data),
                        {call.reduced_layout().count(), call.correction},
                        call.skips_nan};
  const DType accumulator =
      accumulator_dtype(call.reduction, call.input.dtype, tensors.tally.count);
  visit_reduction(call.reduction, accumulator, call.skips_nan, [&]<class R, class T>() {
    using Reducer = std::conditional_t<(R::kScaling.degree > 0), AtEachScale<R>, R>;
    run_passes<Reducer, Widened<T>>(tensors, ReducePass::over_elements(call),
                                    call.skips_nan ? R::template identity<T>().value : kNan<T>);
  });
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::ReduceKernels evox_ops::ReduceKernels::EVOX_CUDA_TABLE{cuda::reduce};
