// nearest. The vector loops pick neighbours by squared distance, and core/search/distance.h then
// measures those. A query whose squares left the range of float32 is searched again in float64, and
// one that fails there too by measuring every candidate.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "core/search/exact.h"
#include "cpu/search/loops.h"
#include "cpu/search/search.h"
#include "cpu/search/tree.h"

namespace evox_ops::cpu {
namespace {

// Queries go to the loops in chunks, so that a scan reads each tile once for many of them.
constexpr int64_t kQueriesPerChunk = 128;
constexpr int64_t kElementsPerChunk = int64_t{1} << 16;

// With more columns, a tree helps only if the points lie near a surface of fewer.
constexpr int64_t kMostColumnsForTree = 12;

bool is_tree_worthwhile(int64_t queries, int64_t members, int64_t columns) {
  return scan_to_order_ratio(queries, members, columns) > (columns <= kMostColumnsForTree ? 2 : 30);
}

// The largest magnitude of a finite coordinate.
template <class Y>
double finite_peak(Row<Y> row, int64_t columns) {
  double peak = 0;
  for (int64_t column = 0; column < columns; ++column) {
    peak = larger<double>(peak, std::isfinite(row[column]) ? std::fabs(row[column]) : 0);
  }
  return peak;
}

// The loops get this in place of an infinity. It differs from itself by 0, and from any other
// number by so much that the square is infinite.
template <class T>
constexpr T kEdge = std::numeric_limits<T>::max();

template <class T>
T within_edges(double scaled) {
  return larger(-kEdge<T>, smaller(static_cast<T>(scaled), kEdge<T>));
}

// A power of two that takes a typical coordinate to 2^20, where squares have room both ways.
template <class Y>
double choose_scale(Rows<Y> points, int64_t columns, std::span<const int32_t> members) {
  constexpr size_t kSampleSize = 7;
  double peaks[kSampleSize] = {};
  for (size_t i = 0; i < kSampleSize && !members.empty(); ++i) {
    peaks[i] = finite_peak(points[members[i * members.size() / kSampleSize]], columns);
  }
  std::ranges::sort(peaks);
  const double typical = peaks[kSampleSize / 2];
  return typical == 0 ? 1 : std::ldexp(1.0, smaller(20 - std::ilogb(typical), 1000));
}

// For points of type X. The candidates are searched as rows of Y: for an angle, as unit vectors.
template <class X, class Y>
class NearestSearch {
 public:
  NearestSearch(const SearchCall& call, const SearchSets& layout, const NearestOptions& options)
      : call_(call), layout_(layout), options_(options), columns_(call.columns) {
    if (options.metric != Metric::kAngle && call.y.strides.back() == 1) {
      const auto find_loop = EVOX_WIDE_LOOP_IF(columns_ > kMaxColumnsForAvx2, square_loop);
      square_ = find_loop(call.y.dtype, options.metric);
    }
  }

  void run(int64_t set) {
    x_start_ = layout_.sets.offset(set, SearchSets::kX);
    result_start_ = layout_.sets.offset(set, SearchSets::kResult);
    read_candidates(rows_at<X>(call_.y, layout_.sets.offset(set, SearchSets::kY)));
    // A query that is searched at all is a member, if it has a row of its own.
    k_ = std::clamp<int64_t>(std::ssize(members_) - options_.skips_own_row, 0, options_.k);
    is_open_.assign(layout_.queries.count(), 1);
    if (k_ > 0) {
      if constexpr (std::is_same_v<X, float>) {
        search_by_squares(narrow_tree_);
      }
      search_by_squares(wide_tree_);
    }
    if (count_open() > 0) {
      parallel_for(std::ssize(is_open_), query_grain(call_),
                   [&](int64_t begin, int64_t end) { answer_the_rest(begin, end); });
    }
  }

 private:
  // What one thread needs for a chunk of queries.
  template <class T>
  struct Chunk {
    std::vector<int64_t> queries;
    std::vector<double> exact;
    std::vector<T> scaled;
    std::vector<int32_t> own_rows;
    std::vector<SquaredNeighbour<T>> picks;
    std::vector<Measured> measured;
  };

  void read_candidates(Rows<X> y) {
    are_finite_ = true;
    peak_ = kNan<double>;
    if constexpr (std::is_same_v<Y, double>) {
      if (options_.metric == Metric::kAngle) {
        auto* directions = directions_.reserve<double>(call_.candidates * columns_);
        candidates_ = {directions, columns_, 1};
        list_members(call_.candidates, members_, [&](int32_t row) {
          return write_direction(y[row], columns_, directions + row * columns_);
        });
        return;
      }
    }
    if constexpr (std::is_same_v<X, Y>) {
      candidates_ = y;
      list_members(call_.candidates, members_, [&](int32_t row) {
        if (y[row].is_finite(columns_)) [[likely]] {
          return true;
        }
        are_finite_ = false;
        return !y[row].has_nan(columns_);
      });
    }
  }

  int64_t count_open() const {
    return std::ranges::count(is_open_, 1);
  }

  int32_t own_row(int64_t query) const {
    return options_.skips_own_row
               ? static_cast<int32_t>(layout_.queries.offset(query, SearchSets::kOwnRow))
               : -1;
  }

  // Returns whether the query has any distances. If not, it is answered.
  bool read_query(int64_t query, double* exact) {
    const Row<X> row =
        rows_at<X>(call_.x, x_start_ + layout_.queries.offset(query, SearchSets::kX))[0];
    bool is_valid = true;
    if (options_.metric == Metric::kAngle) {
      is_valid = write_direction(row, columns_, exact);
    } else {
      for (int64_t column = 0; column < columns_; ++column) {
        exact[column] = row[column];
        is_valid &= row[column] == row[column];
      }
    }
    if (!is_valid) {
      answer(query, {}, kNan<X>);
    }
    return is_valid;
  }

  double distance_to(const double* query, int64_t row) const {
    const double square = square_ != nullptr ? square_(query, candidates_[row].data, columns_) : 0;
    if (is_exact_square(square)) {
      return std::sqrt(square);
    }
    return distance(options_.metric, columns_, Row<double>{query, 1}, candidates_[row]);
  }

  void answer(int64_t query, std::span<Measured> found, X for_the_rest = kHighest<X>) {
    if (found.size() > 1) {
      std::sort(found.begin(), found.end());
    }
    const int64_t start =
        (result_start_ + layout_.queries.offset(query, SearchSets::kResult)) * options_.k;
    X* distances = reinterpret_cast<X*>(options_.distances.data) + start;
    auto* indices = reinterpret_cast<int64_t*>(options_.indices.data) + start;
    for (int64_t i = 0; i < options_.k; ++i) {
      distances[i] = i < std::ssize(found) ? static_cast<X>(found[i].key) : for_the_rest;
      indices[i] = i < std::ssize(found) ? found[i].index : -1;
    }
    is_open_[query] = 0;
  }

  template <class T>
  void search_by_squares(Tree<T>& tree) {
    const int64_t open = count_open();
    if (open == 0) {
      return;
    }
    const double scale = choose_scale(candidates_, columns_, members_);
    const bool has_boxes = is_tree_worthwhile(open, std::ssize(members_), columns_);
    const auto set_points = [&](const auto& convert) {
      tree.set_points(candidates_, columns_, members_,
                      has_boxes ? std::optional(Split::kWidest) : std::nullopt, convert);
    };
    // With few queries, most of the time goes on this.
    are_finite_ ? set_points([scale](Y value) { return static_cast<T>(value * scale); })
                : set_points([scale](Y value) { return within_edges<T>(value * scale); });
    if (has_boxes) {
      tree.add_boxes();
    }
    parallel_for(std::ssize(is_open_), query_grain(call_), [&](int64_t begin, int64_t end) {
      search_range<T>(tree.view(), scale, begin, end);
    });
  }

  template <class T>
  void search_range(const TreeView& tree, double scale, int64_t begin, int64_t end) {
    const auto find_loop = EVOX_WIDE_LOOP_IF(columns_ > kMaxColumnsForAvx2, nearest_loop);
    const NearestLoop loop =
        find_loop(std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64, options_.metric);
    const int64_t room = smaller(smaller(end - begin, kQueriesPerChunk),
                                 ceil_div(kElementsPerChunk, larger(k_, columns_ / 8)));
    Chunk<T> chunk{std::vector<int64_t>(room),
                   std::vector<double>(room * columns_),
                   std::vector<T>(ceil_div(room, kQueriesPerGroup) * kQueriesPerGroup * columns_),
                   std::vector<int32_t>(room),
                   std::vector<SquaredNeighbour<T>>(room * k_),
                   std::vector<Measured>(k_)};
    for (int64_t query = begin; query < end;) {
      int64_t count = 0;
      for (; query < end && count < room; ++query) {
        count += static_cast<int64_t>(is_open_[query] && add_to_chunk(query, scale, chunk, count));
      }
      loop(tree, {count, k_, chunk.scaled.data(), chunk.own_rows.data(), chunk.picks.data()});
      for (int64_t place = 0; place < count; ++place) {
        if (measure_picks(chunk, place, scale)) {
          answer(chunk.queries[place], chunk.measured);
        }
      }
    }
  }

  // Returns whether the loops can take the query.
  template <class T>
  bool add_to_chunk(int64_t query, double scale, Chunk<T>& chunk, int64_t place) {
    double* exact = chunk.exact.data() + place * columns_;
    if (!read_query(query, exact)) {
      return false;
    }
    T* target = chunk.scaled.data() + start_of_query(place, columns_);
    bool is_inside = true;
    for (int64_t column = 0; column < columns_; ++column) {
      const T scaled = within_edges<T>(exact[column] * scale);
      target[column * kQueriesPerGroup] = scaled;
      is_inside &= std::fabs(scaled) < kEdge<T>;
    }
    chunk.queries[place] = query;
    chunk.own_rows[place] = own_row(query);
    return is_inside || never_overflows<T>(exact, scale);
  }

  // Whether only the infinities of this query and of the candidates reach the edge, or make a
  // square infinite. Most searches never ask, and so are spared a pass over the candidates.
  template <class T>
  [[gnu::noinline]] bool never_overflows(const double* query, double scale) {
    double peak = peak_;
    if (std::isnan(peak)) {
      peak = 0;
      for (const int32_t member : members_) {
        peak = larger(peak, finite_peak(candidates_[member], columns_));
      }
      peak_ = peak;
    }
    const double widest = (peak + finite_peak(Row<double>{query, 1}, columns_)) * scale;
    return widest * widest * static_cast<double>(columns_) < kEdge<T> / 2;
  }

  // Returns whether the squares can be trusted to have picked the nearest.
  template <class T>
  bool measure_picks(Chunk<T>& chunk, int64_t place, double scale) {
    const double* query = chunk.exact.data() + place * columns_;
    int64_t found = 0;
    for (int64_t i = 0; i < k_; ++i) {
      const SquaredNeighbour<T> pick = chunk.picks[place * k_ + i];
      if (pick.index < 0) {
        continue;
      }
      const double apart = distance_to(query, pick.index);
      if (!is_trusted<X>(options_.metric, bit_cast<T>(pick.key), apart)) {
        return false;
      }
      chunk.measured[found++] = {apart, pick.index};
    }
    if (found < k_) {
      if (!never_overflows<T>(query, scale)) {
        return false;
      }
      add_infinitely_far(query, chunk.own_rows[place], chunk.measured, found);
    }
    return true;
  }

  // Fills up `neighbours`, of which the first `found` hold every candidate at a finite distance.
  [[gnu::noinline]] void add_infinitely_far(const double* query,
                                            int32_t own,
                                            std::span<Measured> neighbours,
                                            int64_t found) const {
    const auto is_far = [](const Measured& neighbour) { return std::isinf(neighbour.key); };
    auto next = std::remove_if(neighbours.begin(), neighbours.begin() + found, is_far);
    for (auto row = members_.begin(); row != members_.end() && next != neighbours.end(); ++row) {
      const Measured neighbour{distance_to(query, *row), *row};
      if (*row != own && is_far(neighbour)) {
        *next++ = neighbour;
      }
    }
  }

  void answer_the_rest(int64_t begin, int64_t end) {
    std::vector<double> exact(columns_);
    std::vector<Measured> heap(k_);
    for (int64_t query = begin; query < end; ++query) {
      if (is_open_[query] && read_query(query, exact.data())) {
        measure_every_candidate({options_.metric, columns_, call_.candidates, k_, own_row(query)},
                                Row<double>{exact.data(), 1}, candidates_, heap.data());
        answer(query, heap);
      }
    }
  }

  const SearchCall& call_;
  const SearchSets& layout_;
  const NearestOptions& options_;
  int64_t columns_;
  SquareLoop square_ = nullptr;  // a shortcut to most distances, where there is one

  // Of the set in hand.
  int64_t x_start_ = 0;
  int64_t result_start_ = 0;
  int64_t k_ = 0;  // how many neighbours a query has
  Rows<Y> candidates_{};
  std::vector<int32_t> members_;  // the candidates that are not skipped
  bool are_finite_ = true;
  std::atomic<double> peak_;      // their finite_peak, or NaN until a thread needs it
  std::vector<uint8_t> is_open_;  // whether each query still lacks its answer
  Scratch directions_;
  Tree<float> narrow_tree_;
  Tree<double> wide_tree_;
};

void nearest(const SearchCall& call, const NearestOptions& options) {
  const SearchSets layout = group_by_set(call);
  if (call.x.dtype == DType::kFloat64) {
    for_each_set<NearestSearch<double, double>>(call, layout, options);
  } else if (options.metric == Metric::kAngle) {
    for_each_set<NearestSearch<float, double>>(call, layout, options);
  } else {
    for_each_set<NearestSearch<float, float>>(call, layout, options);
  }
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::SearchKernels evox_ops::SearchKernels::kCpu{cpu::nearest, cpu::dominance_sum};
