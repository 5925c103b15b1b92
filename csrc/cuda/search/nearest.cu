// nearest compares every pair by squared distance, as the CPU's scan does. The last launch measures
// the picks and sorts them. A thread whose picks cannot be trusted measures every candidate there.

#include <cmath>

#include "core/search/exact.h"
#include "cuda/search/best.h"
#include "cuda/search/scan.h"
#include "cuda/search/slices.h"

namespace evox_ops::cuda {
namespace {

// A list for each part and query: [parts][k][slots].
template <class Item>
struct Lists {
  Item* items;
  int64_t k;
  int64_t slots;

  EVOX_INLINE Interleaved<Item> of(int64_t slot, int64_t part = 0) const {
    return {items + part * k * slots + slot, slots};
  }
};

// Which row of its own matrix a packed query is, or -1 if that row may be found.
struct OwnRows {
  bool are_skipped;
  Divisor rows;

  EVOX_INLINE int32_t of(int64_t packed_row) const {
    return are_skipped ? static_cast<int32_t>(rows.divide(packed_row).remainder) : -1;
  }
};

template <class T>
EVOX_INLINE T add_square(T sum, bool is_plus, T candidate, T query) {
  const T above = candidate - query;
  const T apart = is_plus && above < 0 ? 0 : above;
  return sum + apart * apart;
}

// The squared distances to one group. A candidate that is skipped has a NaN, which is never less.
template <class T, class Best>
struct Squares {
  Best best;
  bool is_plus;
  int32_t own_row;
  GroupColumn<T> sums{};

  EVOX_INLINE void add(const GroupColumn<T>& column, T coordinate) {
    is_plus ? add_squares<true>(column, coordinate) : add_squares<false>(column, coordinate);
  }

  // Takes the group's candidates nearest first, so that none is taken only to be dropped.
  EVOX_INLINE void finish(int32_t first_row) {
    if (static_cast<uint32_t>(own_row) - first_row < kGroupRows) {
      remove(own_row - first_row);
    }
    T least = lowest();
    EVOX_NO_UNROLL
    while (least < best.farthest()) {
      int place = 0;
      EVOX_UNROLL
      for (int i = kGroupRows - 1; i >= 0; --i) {
        place = sums[i] == least ? i : place;
      }
      best.take({least, first_row + place});
      if (Best::kMostNeighbours == 1) {
        break;
      }
      remove(place);
      least = lowest();
    }
    sums = {};
  }

 private:
  template <bool kIsPlus>
  EVOX_INLINE void add_squares(const GroupColumn<T>& column, T coordinate) {
    EVOX_UNROLL
    for (int i = 0; i < kGroupRows; ++i) {
      sums[i] = add_square(sums[i], kIsPlus, column[i], coordinate);
    }
  }

  EVOX_INLINE T lowest() const {
    T least = sums[0];
    EVOX_UNROLL
    for (int i = 1; i < kGroupRows; ++i) {
      least = std::fmin(least, sums[i]);
    }
    return least;
  }

  EVOX_INLINE void remove(int place) {
    EVOX_UNROLL
    for (int i = 0; i < kGroupRows; ++i) {
      sums[i] = i == place ? kHighest<T> : sums[i];
    }
  }
};

// What the launches after the first share, for points of type T.
template <class T>
struct Search {
  ScanPlan plan;
  SetOffsets offsets;
  Metric metric;
  OwnRows own_rows;
};

template <class T, class Best>
struct PickInParts {
  using Shared = CandidateTile<T>;
  static constexpr int kThreads = ScanPlan::kThreads;
  // Left to itself, the compiler spills some of a group's float64 sums for sm_120.
  static constexpr int kResidentBlocks = sizeof(T) == 8 ? 2 : 0;

  Search<T> search;
  PackedRows<T> x;
  PackedRows<T> y;
  Lists<Pick<T>> picks;

  EVOX_INLINE void operator()(Block block, Shared& tile) const {
    const ScanTask task = search.plan.task_of(block);
    const int64_t x_row = search.offsets.of_query(SearchSets::kX, task.set, task.query);
    const int64_t k = task.is_active ? picks.k : 0;
    Squares<T, Best> squares{Best(picks.of(task.slot, task.part), k),
                             search.metric == Metric::kPlus, search.own_rows.of(x_row)};
    scan_part(block, search.plan, task, x[x_row],
              y.from(search.offsets.of_set(SearchSets::kY, task.set)), tile, squares);
    squares.best.store();
  }
};

// The source of slices.h. As in the scan, only a finite square is a pick. No query has a row of its
// own to skip, since there are fewer queries than candidates.
template <class T>
struct PicksOfRows {
  Search<T> search;
  PackedRows<T> x;
  PackedRows<T> y;

  EVOX_INLINE Share<Pick<T>> operator()(int64_t slot, const Share<int32_t>& rows) const {
    const auto [set, query] = search.plan.locate(slot);
    const int64_t x_row = search.offsets.of_query(SearchSets::kX, set, query);
    const Comparison<T> comparison{x[x_row], y.from(search.offsets.of_set(SearchSets::kY, set))};
    Share<T> sums{};
    comparison.visit(rows, [&](int i, T candidate, T coordinate) {
      sums[i] = add_square(sums[i], search.metric == Metric::kPlus, candidate, coordinate);
    });
    return make_pack<kItemsPerThread>([&](int i) {
      return sums[i] < kHighest<T> ? Pick<T>{sums[i], rows[i]} : BestOfSlice<T>::nothing();
    });
  }
};

template <class T, class Exact>
struct MeasurePicks {
  Search<T> search;
  Lists<Pick<T>> picks;
  int64_t parts;
  PackedRows<Exact> x;
  PackedRows<Exact> y;
  int64_t candidates;
  Lists<Measured> measured;
  int64_t k;  // of the results, which may exceed the lists'
  T* distances;
  int64_t* indices;

  EVOX_INLINE void operator()(int64_t slot) const {
    const auto [set, query] = search.plan.locate(slot);
    const int64_t x_row = search.offsets.of_query(SearchSets::kX, set, query);
    const PackedRows<Exact> rows = y.from(search.offsets.of_set(SearchSets::kY, set));
    const bool is_lost = x[x_row].has_nan(x.columns);
    const Interleaved<Measured> heap = measured.of(slot);
    if (!is_lost && !measure(merge_parts(slot), x[x_row], rows, heap)) {
      measure_every_candidate(
          {search.metric, x.columns, candidates, measured.k, search.own_rows.of(x_row)}, x[x_row],
          rows, heap);
    }
    const int64_t start = search.offsets.of_query(SearchSets::kResult, set, query) * k;
    // The heap gives up its farthest first.
    for (int64_t place = k; place-- > 0;) {
      Measured found{is_lost ? kNan<double> : kHighest<double>, kNobody};
      if (!is_lost && place < measured.k) {
        found = heap[0];
        replace_farthest(heap, place, heap[place]);
      }
      distances[start + place] = static_cast<T>(found.key);
      indices[start + place] = found.index == kNobody ? -1 : found.index;
    }
  }

 private:
  EVOX_INLINE Interleaved<Pick<T>> merge_parts(int64_t slot) const {
    const Interleaved<Pick<T>> merged = picks.of(slot);
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t place = 0; place < picks.k; ++place) {
        if (const Pick<T> pick = picks.of(slot, part)[place]; pick < merged[0]) {
          replace_farthest(merged, picks.k, pick);
        }
      }
    }
    return merged;
  }

  // Makes a heap of the picks, and returns whether they can be trusted.
  EVOX_INLINE bool measure(Interleaved<Pick<T>> merged,
                           Row<Exact> query,
                           PackedRows<Exact> rows,
                           Interleaved<Measured> heap) const {
    // An infinite coordinate leaves a NaN in the square of a candidate that shares it.
    for (int64_t column = 0; column < x.columns; ++column) {
      if (std::fabs(query[column]) == kHighest<Exact>) {
        return false;
      }
    }
    for (int64_t place = 0; place < measured.k; ++place) {
      heap[place] = {kHighest<double>, kNobody};
    }
    for (int64_t place = 0; place < measured.k; ++place) {
      const Pick<T> pick = merged[place];
      if (pick.index < 0) {
        return false;
      }
      const double apart = distance(search.metric, x.columns, query, rows[pick.index]);
      if (!is_trusted<T>(search.metric, pick.key, apart)) {
        return false;
      }
      replace_farthest(heap, measured.k, Measured{apart, pick.index});
    }
    return true;
  }
};

template <class T>
Scratch<Pick<T>> pick_in_parts(const Search<T>& search,
                               PackedRows<T> x,
                               PackedRows<T> y,
                               int64_t k) {
  // More would not fit the registers beside a group's sums.
  using Few = BestInRegisters<T, 64 / sizeof(T)>;
  const ScanPlan& plan = search.plan;
  Scratch<Pick<T>> picks(plan.parts() * k * plan.slots());
  const Lists<Pick<T>> lists{picks.data(), k, plan.slots()};
  if (k == 1) {
    plan.launch_scan(PickInParts<T, BestInRegisters<T, 1>>{search, x, y, lists});
  } else if (k <= Few::kMostNeighbours) {
    plan.launch_scan(PickInParts<T, Few>{search, x, y, lists});
  } else {
    plan.launch_scan(PickInParts<T, BestInMemory<T>>{search, x, y, lists});
  }
  return picks;
}

// The rows are measured as Exact: for an angle, as unit vectors.
template <class T, class Exact>
void find_nearest(const SearchCall& call, const NearestOptions& options) {
  const PackedCall<T, Exact> packed(call, options.metric == Metric::kAngle);
  const SearchSets layout = group_by_set(packed.numbered);
  const int64_t k = larger<int64_t>(smaller(options.k, call.candidates - options.skips_own_row), 1);
  const ScanPlan plan(layout, packed.groups, call.columns, k);
  const Scratch<Measured> measured(k * plan.slots());
  const Search<T> search{plan,
                         SetOffsets(layout, {SearchSets::kResult, SearchSets::kX, SearchSets::kY}),
                         options.metric,
                         {options.skips_own_row, Divisor(call.queries)}};
  const PackedRows<T> x = packed.x.packer().rounded;
  const PackedRows<T> y = packed.y.packer().rounded;
  const bool is_sliced = takes_slices(plan, call.candidates, k);
  const Scratch<Pick<T>> picks = is_sliced
                                     ? fold_slices(plan.slots(), call.candidates,
                                                   PicksOfRows<T>{search, x, y}, BestOfSlice<T>{k})
                                     : pick_in_parts(search, x, y, k);
  launch(plan.slots(), MeasurePicks<T, Exact>{search,
                                              {picks.data(), k, plan.slots()},
                                              is_sliced ? 1 : plan.parts(),
                                              packed.x.packer().exact,
                                              packed.y.packer().exact,
                                              call.candidates,
                                              {measured.data(), k, plan.slots()},
                                              options.k,
                                              reinterpret_cast<T*>(options.distances.data),
                                              reinterpret_cast<int64_t*>(options.indices.data)});
}

void nearest(const SearchCall& call, const NearestOptions& options) {
  if (call.x.dtype == DType::kFloat64) {
    find_nearest<double, double>(call, options);
  } else if (options.metric == Metric::kAngle) {
    find_nearest<float, double>(call, options);
  } else {
    find_nearest<float, float>(call, options);
  }
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::SearchKernels evox_ops::SearchKernels::EVOX_CUDA_TABLE{cuda::nearest,
                                                                       cuda::dominance_sum};
