// dominance_sum: a range query on a k-d tree with subtree totals, in O(r^(1 - 1/m)) for each query
// (Lee and Wong 1977). For few queries the points stay in their order, and the walk is a scan.

#include <algorithm>

#include "cpu/base/vector.h"
#include "cpu/search/loops.h"
#include "cpu/search/search.h"
#include "cpu/search/tree.h"

namespace evox_ops::cpu {
namespace {

// For points of type T and weights of type W.
template <class T, class W>
class DominanceSums {
 public:
  DominanceSums(const SearchCall& call,
                const SearchSets& layout,
                const std::optional<Input>& weight,
                const Output& out)
      : call_(call), layout_(layout), weight_(weight), out_(out) {}

  void run(int64_t set) {
    build_tree(rows_at<T>(call_.y, layout_.sets.offset(set, SearchSets::kY)));
    add_up_weights(layout_.sets.offset(set, SearchSets::kWeight));
    // AVX-512 gains a fifth there, and has been slower on AMD's processors.
    const bool repays_width = is_intel && call_.columns > kMaxColumnsForAvx2;
    const DominanceLoop loop =
        EVOX_WIDE_LOOP_IF(repays_width, dominance_loop)(call_.y.dtype, out_.dtype);
    const int64_t x_start = layout_.sets.offset(set, SearchSets::kX);
    W* out = reinterpret_cast<W*>(out_.data) + layout_.sets.offset(set, SearchSets::kResult);
    const Layout& queries = layout_.queries;
    const int64_t room =
        std::clamp<int64_t>(kGrainElements / (call_.columns + 1), 1, kQueriesPerWalk);
    parallel_for(queries.count(), query_grain(call_), [&](int64_t begin, int64_t end) {
      std::vector<T> dense(smaller(end - begin, room) * call_.columns);
      for (int64_t first = begin; first < end; first += room) {
        const auto count = static_cast<int>(smaller(end - first, room));
        for (int i = 0; i < count; ++i) {
          const Row<T> row =
              rows_at<T>(call_.x, x_start + queries.offset(first + i, SearchSets::kX))[0];
          for (int64_t column = 0; column < call_.columns; ++column) {
            dense[i * call_.columns + column] = row[column];
          }
        }
        Total<W> totals[kQueriesPerWalk];
        loop(tree_.view(), weights_, dense.data(), count, totals);
        for (int i = 0; i < count; ++i) {
          out[queries.offset(first + i, SearchSets::kResult)] = static_cast<W>(totals[i]);
        }
      }
    });
  }

 private:
  void build_tree(Rows<T> points) {
    const int64_t columns = call_.columns;
    list_members(call_.candidates, members_,
                 [&](int32_t row) { return !points[row].has_nan(columns); });
    // A scan gives up on a tile after its first few columns.
    const int64_t scanned_columns = smaller<int64_t>(columns, 8);
    const bool is_worth_ordering =
        scan_to_order_ratio(layout_.queries.count(), std::ssize(members_), scanned_columns) > 0.5;
    tree_.set_points(points, columns, members_,
                     is_worth_ordering ? std::optional(Split::kInTurn) : std::nullopt,
                     std::identity());
    tree_.add_boxes();
  }

  // The entries that fill up a tile weigh nothing.
  void add_up_weights(int64_t start) {
    for (int level = 0; level <= tree_.view().top; ++level) {
      totals_[level].assign(tree_.view().levels[level].tiles * kTileEntries, 0);
      weights_.levels[level] = totals_[level].data();
    }
    std::ranges::transform(tree_.rows(), totals_[0].begin(), [&](int64_t row) -> Total<W> {
      return weight_ ? load<W>(weight_->data + (start + row * weight_->strides.back()) * sizeof(W))
                     : 1;
    });
    for (int level = 0; level < tree_.view().top; ++level) {
      for (int64_t entry = 0; entry < std::ssize(totals_[level]); ++entry) {
        Total<W>& total = totals_[level + 1][entry / kTileEntries];
        total = wrapping_add(total, totals_[level][entry]);
      }
    }
    weights_.levels[0] = weight_ ? weights_.levels[0] : nullptr;
  }

  const SearchCall& call_;
  const SearchSets& layout_;
  const std::optional<Input>& weight_;
  const Output& out_;
  std::vector<int32_t> members_;
  Tree<T> tree_;
  std::vector<Total<W>> totals_[kMaxTreeLevels];
  TreeWeights weights_{};
};

}  // namespace

void dominance_sum(const SearchCall& call, const std::optional<Input>& weight, const Output& out) {
  const SearchSets layout = group_by_set(call, weight);
  visit_search_dtype(call.x.dtype, [&]<class T>() {
    visit_search_dtype(out.dtype, [&]<class W>() {
      for_each_set<DominanceSums<T, W>>(call, layout, weight, out);
    });
  });
}

}  // namespace evox_ops::cpu
