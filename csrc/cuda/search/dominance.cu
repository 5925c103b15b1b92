// dominance_sum compares every pair. A thread keeps a bit for each candidate of a group, and clears
// it at the first column that is too high.

#include "cuda/base/states.h"
#include "cuda/search/scan.h"
#include "cuda/search/slices.h"

namespace evox_ops::cuda {
namespace {

EVOX_INLINE int count_bits(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  return __builtin_popcount(bits);
#endif
}

// A sum of floats carries its rounding error along, by Knuth's two-sum.
template <class T>
struct RunningSum {
  T rounded = 0;
  T error = 0;

  EVOX_INLINE void add(T term) {
    const T sum = wrapping_add(rounded, term);
    if constexpr (std::is_floating_point_v<T>) {
      const T taken = sum - rounded;
      error += (rounded - (sum - taken)) + (term - taken);
    }
    rounded = sum;
  }

  // An infinity leaves a NaN in the error.
  EVOX_INLINE T value() const {
    return error == error ? rounded + error : rounded;
  }
};

template <class T, class W>
struct Matches {
  Row<W> weights;  // null to count
  int32_t candidates;
  uint32_t is_below = UINT32_MAX;
  RunningSum<Total<W>> sum{};

  EVOX_INLINE void add(const GroupColumn<T>& shared_column, T limit) {
    // Loaded at once, so that the loads overlap.
    const GroupColumn<T> column = shared_column;
    EVOX_UNROLL
    for (int i = 0; i < kGroupRows; ++i) {
      if (!(column[i] <= limit)) {
        is_below &= ~(1U << i);
      }
    }
  }

  EVOX_INLINE void finish(int32_t first_row) {
    if (const int32_t rows = candidates - first_row; rows < kGroupRows) {
      is_below &= (1U << rows) - 1;
    }
    if (weights.data == nullptr) {
      sum.add(count_bits(is_below));
    } else if (is_below != 0) {
      Total<W> subtotal = 0;
      EVOX_UNROLL_BY(4)
      for (int i = 0; i < kGroupRows; ++i) {
        if ((is_below >> i & 1U) != 0) {
          subtotal = wrapping_add<Total<W>>(subtotal, weights[first_row + i]);
        }
      }
      sum.add(subtotal);
    }
    is_below = UINT32_MAX;
  }
};

template <class T, class W>
struct Dominance {
  ScanPlan plan;
  SetOffsets offsets;
  PackedRows<T> x;
  PackedRows<T> y;
  Row<W> weights;  // null to count

  EVOX_INLINE Comparison<T> rows_of(int64_t set, int64_t query) const {
    return {x[offsets.of_query(SearchSets::kX, set, query)],
            y.from(offsets.of_set(SearchSets::kY, set))};
  }

  EVOX_INLINE Row<W> weights_of(int64_t set) const {
    Row<W> row = weights;
    row.data += offsets.of_set(SearchSets::kWeight, set);
    return row;
  }

  // As the source of slices.h: what each of these candidates adds.
  EVOX_INLINE Share<Total<W>> operator()(int64_t slot, const Share<int32_t>& rows) const {
    const auto [set, query] = plan.locate(slot);
    auto is_below = make_pack<kItemsPerThread>([](int /*i*/) { return true; });
    rows_of(set, query).visit(rows, [&](int i, T candidate, T limit) {
      is_below[i] &= candidate <= limit;
    });
    const Row<W> own = weights_of(set);
    return make_pack<kItemsPerThread>([&](int i) -> Total<W> {
      return !is_below[i] ? 0 : (own.data == nullptr ? 1 : own[rows[i]]);
    });
  }
};

// The keeper of slices.h. A tree's rounding error is too small to carry along.
template <class T>
struct SumOfSlice {
  using Item = T;
  using Shared = WarpSpace<T>;
  static constexpr int64_t count = 1;

  static EVOX_INLINE T nothing() {
    return 0;
  }

  EVOX_INLINE void operator()(Block block,
                              const Share<T>& terms,
                              Interleaved<T> target,
                              Shared& shared) const {
    const auto add = [](T a, T b) { return wrapping_add(a, b); };
    const T sum =
        reduce_block(block, join_lanes<0, kItemsPerThread>(terms, add), nothing(), add, shared);
    if (block.thread == 0) {
      target[0] = sum;
    }
  }
};

template <class T, class W>
struct SumParts {
  using Shared = CandidateTile<T>;
  static constexpr int kThreads = ScanPlan::kThreads;
  // Left to itself, the compiler spills some of a group's column for sm_120.
  static constexpr int kResidentBlocks = 32 / sizeof(T);

  Dominance<T, W> dominance;
  int32_t candidates;
  Total<W>* sums;  // [parts][slots]

  EVOX_INLINE void operator()(Block block, Shared& tile) const {
    const ScanPlan& plan = dominance.plan;
    const ScanTask task = plan.task_of(block);
    Total<W>* target = sums + task.part * plan.slots() + task.slot;
    Matches<T, W> matches{dominance.weights_of(task.set), candidates};
    const Comparison<T> rows = dominance.rows_of(task.set, task.query);
    scan_part(block, plan, task, rows.query, rows.candidates, tile, matches);
    if (task.is_active) {
      *target = matches.sum.value();
    }
  }
};

template <class W>
struct MergeSums {
  ScanPlan plan;
  SetOffsets offsets;
  const Total<W>* sums;
  int64_t parts;
  W* out;

  EVOX_INLINE void operator()(int64_t slot) const {
    RunningSum<Total<W>> sum;
    for (int64_t part = 0; part < parts; ++part) {
      sum.add(sums[part * plan.slots() + slot]);
    }
    const auto [set, query] = plan.locate(slot);
    out[offsets.of_query(SearchSets::kResult, set, query)] = static_cast<W>(sum.value());
  }
};

template <class T, class W>
Scratch<Total<W>> sum_in_parts(const Dominance<T, W>& dominance, int64_t candidates) {
  Scratch<Total<W>> sums(dominance.plan.parts() * dominance.plan.slots());
  dominance.plan.launch_scan(
      SumParts<T, W>{dominance, static_cast<int32_t>(candidates), sums.data()});
  return sums;
}

template <class T, class W>
void sum_weights(const SearchCall& call, const std::optional<Input>& weight, const Output& out) {
  const PackedCall<T> packed(call);
  const SearchSets layout = group_by_set(packed.numbered, weight);
  const ScanPlan plan(layout, packed.groups, call.columns, 1);
  const Row<W> weights{weight ? reinterpret_cast<const W*>(weight->data) : nullptr,
                       weight ? weight->strides.back() : 0};
  const Dominance<T, W> dominance{
      plan, SetOffsets(layout, {SearchSets::kX, SearchSets::kY, SearchSets::kWeight}),
      packed.x.packer().exact, packed.y.packer().exact, weights};
  const bool is_sliced = takes_slices(plan, call.candidates, 1);
  const Scratch<Total<W>> sums =
      is_sliced ? fold_slices(plan.slots(), call.candidates, dominance, SumOfSlice<Total<W>>{})
                : sum_in_parts(dominance, call.candidates);
  launch(plan.slots(), MergeSums<W>{plan, SetOffsets(layout, {SearchSets::kResult}), sums.data(),
                                    is_sliced ? 1 : plan.parts(), reinterpret_cast<W*>(out.data)});
}

}  // namespace

void dominance_sum(const SearchCall& call, const std::optional<Input>& weight, const Output& out) {
  visit_search_dtype(call.x.dtype, [&]<class T>() {
    visit_search_dtype(out.dtype, [&]<class W>() { sum_weights<T, W>(call, weight, out); });
  });
}

}  // namespace evox_ops::cuda
