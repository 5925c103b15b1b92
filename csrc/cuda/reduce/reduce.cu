// reduce, nanmin and nanmax. A thread folds interleaved items of a line, and its team the rest.

#include <type_traits>
#include <utility>

#include "core/base/order.h"
#include "cuda/base/states.h"
#include "cuda/block/reduce.h"
#include "cuda/reduce/plan.h"
#include "cuda/reduce/scales.h"
#include "cuda/reduce/spread.h"

namespace evox_ops::cuda {
namespace {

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

// An item is kRun neighbouring elements.
template <class R, class T, int kRun>
struct FoldLines {
  using State = typename R::template State<T>;
  using Shared = TeamSpace<State>;
  static constexpr int kThreads = kBlockSize;
  // A run needs more registers than the compiler would allow it.
  static constexpr int kResidentBlocks = kRun > 1 ? 2 : 0;

  Tensors tensors;
  const State* source;  // null in the first pass
  State* target;        // null in the last
  ReducePass pass;
  T in_place_of_nan;

  int64_t rounds() const {
    if (kRun > 1) {
      return larger(pass.items_per_thread(), pass.loose_per_thread());
    }
    return larger(pass.items_per_thread() / (source != nullptr ? 1 : kBatch), 1);
  }

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const ReducePass::Part part = pass.part_of<kRun>(block);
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
      part.source += pass.source_step() * kRun * count;
      part.index += pass.index_step() * kRun * count;
      part.count -= count;
    };
    if constexpr (kRun > 1) {
      pass.visit_loose(part, [&](int64_t offset, int64_t index) {
        const Pack<T, 1> x{get<T>(tensors.input, tensors.input_dtype, offset)};
        state = Combine<R>{}(state, fold_lanes(x, 1, index, 0));
      });
      EVOX_NO_UNROLL
      for (; part.count > 0; advance(1)) {
        state = Combine<R>{}(
            state, fold_lanes(read_run(part.source), kRun, part.index, pass.index_stride()));
      }
      return state;
    } else {
      if (source != nullptr) {
        EVOX_NO_UNROLL
        for (; part.count > 0; advance(1)) {
          state = Combine<R>{}(state, source[part.source]);
        }
        return state;
      }
      EVOX_NO_UNROLL
      for (; part.count >= kBatch; advance(kBatch)) {
        state = Combine<R>{}(state, fold_batch(part, kBatch));
      }
      return part.count > 0 ? Combine<R>{}(state, fold_batch(part, part.count)) : state;
    }
  }

  EVOX_INLINE Pack<T, kRun> read_run(int64_t offset) const {
    return visit_stored(tensors.input_dtype, [&]<class Stored>() {
      if constexpr (kComputesFor<T, Stored> && sizeof(Stored) <= kMaxSizeInRuns) {
        const auto run = *reinterpret_cast<const Pack<Stored, kRun>*>(
            reinterpret_cast<const Stored*>(tensors.input) + offset);
        return make_pack<kRun>([&](int lane) { return convert_natively<T>(run[lane]); });
      } else {
        return Pack<T, kRun>{};
      }
    });
  }

  EVOX_INLINE State fold_batch(const ReducePass::Part& part, int count) const {
    const auto x = gather<T, kBatch>(
        tensors.input, tensors.input_dtype, [&]<class Stored>(int lane, const Stored* elements) {
          return lane < count ? (elements + part.source)[lane * pass.source_step()] : Stored{};
        });
    return fold_lanes(x, count, part.index, pass.index_step());
  }

  // The state of the first `count` lanes.
  template <int kLanes>
  EVOX_INLINE State
  fold_lanes(const Pack<T, kLanes>& x, int count, int64_t first_index, int64_t index_step) const {
    if constexpr (kIsSpread<R>) {
      return R::of_lanes(x, count);
    } else {
      return append_all<R>(make_pack<kLanes>([&](int lane) {
        const T element = kSkipsByStandIn<R, T> && is_nan(x[lane]) ? in_place_of_nan : x[lane];
        const auto index = static_cast<Signed<T>>(first_index + lane * index_step);
        return lane < count ? R::lift(element, index) : R::template identity<T>();
      }));
    }
  }
};

// R, or what stands in for it so that no state leaves the range of its type.
template <class R>
using InRange = std::conditional_t<std::is_base_of_v<reducers::Variance, R>,
                                   Spread<R>,
                                   std::conditional_t<(R::kScaling.degree > 0), AtEachScale<R>, R>>;

// Whether R is worth a kernel that reads runs. Only the sums and means of narrow integers take 64
// bits, apart from the indices of vast lines.
template <class R, class T>
inline constexpr bool kReadsRuns =
    sizeof(T) == 4 || (kIsFloat<T> ? (R::kAlgebra == Algebra::kReal || R::kScaling.degree > 0) &&
                                         !reducers::kIsCounted<R>
                                   : R::kAlgebra == Algebra::kArithmetic);

template <class R, class T>
void run_passes(const ReduceCall& call, const Tensors& tensors, T in_place_of_nan) {
  using State = typename InRange<R>::template State<T>;
  constexpr int kRun = kReadsRuns<R, T> ? kRunLength : 1;
  Scratch<State> source;
  for (ReducePass pass = ReducePass::over_elements(call, kRun > 1);; pass = pass.next()) {
    Scratch<State> target = pass.is_last() ? Scratch<State>() : Scratch<State>(pass.target_count());
    const auto start = [&]<int kElements>() {
      launch_blocks(pass.block_count(),
                    FoldLines<InRange<R>, T, kElements>{tensors, source.data(), target.data(), pass,
                                                        in_place_of_nan});
    };
    pass.reads_runs() ? start.template operator()<kRun>() : start.template operator()<1>();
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
  const DType accumulator = call.accumulator(tensors.tally.count);
  visit_reduction(call.reduction, accumulator, call.skips_nan, [&]<class R, class T>() {
    run_passes<R, Widened<T>>(call, tensors,
                              call.skips_nan ? R::template identity<T>().value : kNan<T>);
  });
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::ReduceKernels evox_ops::ReduceKernels::EVOX_CUDA_TABLE{cuda::reduce};
