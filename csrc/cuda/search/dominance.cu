// dominance_sum compares every pair. A thread keeps a bit for each candidate of a group, and clears
// it at the first column that is too high.

#include "cuda/search/scan.h"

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
struct SumParts {
  using Shared = CandidateTile<T>;
  static constexpr int kThreads = ScanPlan::kThreads;

  ScanPlan plan;
  SetOffsets offsets;
  PackedRows<T> x;
  PackedRows<T> y;
  Row<W> weights;
  int32_t candidates;
  Total<W>* sums;  // [parts][slots]

  EVOX_INLINE void operator()(Block block, Shared& tile) const {
    const ScanTask task = plan.task_of(block);
    Total<W>* target = sums + task.part * plan.slots() + task.slot;
    Matches<T, W> matches{weights, candidates};
    matches.weights.data += offsets.of_set(SearchSets::kWeight, task.set);
    scan_part(block, plan, task, x[offsets.of_query(SearchSets::kX, task.set, task.query)],
              y.from(offsets.of_set(SearchSets::kY, task.set)), tile, matches);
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
  W* out;

  EVOX_INLINE void operator()(int64_t slot) const {
    RunningSum<Total<W>> sum;
    for (int64_t part = 0; part < plan.parts(); ++part) {
      sum.add(sums[part * plan.slots() + slot]);
    }
    const auto [set, query] = plan.locate(slot);
    out[offsets.of_query(SearchSets::kResult, set, query)] = static_cast<W>(sum.value());
  }
};

template <class T, class W>
void sum_weights(const SearchCall& call, const std::optional<Input>& weight, const Output& out) {
  const PackedCall<T> packed(call);
  const SearchSets layout = group_by_set(packed.numbered, weight);
  const ScanPlan plan(layout, packed.groups, call.columns, 1);
  const Scratch<Total<W>> sums(plan.parts() * plan.slots());
  const Row<W> weights{weight ? reinterpret_cast<const W*>(weight->data) : nullptr,
                       weight ? weight->strides.back() : 0};
  plan.launch_scan(SumParts<T, W>{
      plan, SetOffsets(layout, {SearchSets::kX, SearchSets::kY, SearchSets::kWeight}),
      packed.x.packer().exact, packed.y.packer().exact, weights,
      static_cast<int32_t>(call.candidates), sums.data()});
  launch(plan.slots(), MergeSums<W>{plan, SetOffsets(layout, {SearchSets::kResult}), sums.data(),
                                    reinterpret_cast<W*>(out.data)});
}

}  // namespace

void dominance_sum(const SearchCall& call, const std::optional<Input>& weight, const Output& out) {
  visit_search_dtype(call.x.dtype, [&]<class T>() {
    visit_search_dtype(out.dtype, [&]<class W>() { sum_weights<T, W>(call, weight, out); });
  });
}

}  // namespace evox_ops::cuda
