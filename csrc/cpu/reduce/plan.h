// A reduction's route, and how it is cut up. A tile is a run of outputs along one kept loop. Its
// leaves are runs along one reduced loop, which are folded one by one and merged pairwise: that
// keeps a sum's error logarithmic. The plan depends on the layout alone, so the thread count cannot
// change a result.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "core/base/layout.h"
#include "core/reduce/kernels.h"
#include "cpu/base/routes.h"
#include "cpu/reduce/loops.h"

namespace evox_ops::cpu {

// A pattern shows the input's loops from the outermost, with the reduced one in capitals.
enum class ReduceRoute : uint8_t {
  kAlongRows,     // [outputs, N]: vectors run along each slice
  kDownColumns,   // [N, outputs]: vectors run across the outputs
  kDownGroups,    // [N, few]: the same, with several rows as one
  kInInputOrder,  // [N, outputs, few], where the result has `few` outermost: one of those, and a
                  // copy
};

struct ReducePlan {
  ReduceRoute route{};
  // For kInInputOrder, which leaves the rest to a second plan.
  Dims strides_in_input_order;
  Layout other_kept;
  Layout other_reduced;
  Layout::Loop across{};
  Layout::Loop along{};

  DType accumulator{};
  // A second pass must use the same vector width, to round as the first did.
  decltype(&reduce_loops<Isa::kBaseline>) find_loops = EVOX_WIDE_LOOP_IF(false, reduce_loops);
  ReduceLoops loops{};
  int64_t reduced_count{};
  // Whether leaves are copied to a buffer first.
  bool is_staged{};
  int64_t rows_per_group = 1;
  int64_t tile_size{};
  int64_t leaf_size{};
  int64_t tiles_per_run{};
  int64_t leaves_per_run{};

  explicit ReducePlan(const ReduceCall& call)
      : other_kept(call.kept_layout()), other_reduced(call.reduced_layout()) {
    if (merges_in_input_order(call)) {
      route = recorded(Family::kReduce, ReduceRoute::kInInputOrder);
      return;
    }
    reduced_count = other_reduced.count();
    accumulator = call.accumulator(reduced_count);
    along = other_reduced.take(first_long_loop(other_reduced, kShortLoop));
    loops = find_loops(call.reduction, accumulator, call.input.dtype, call.skips_nan);
    const bool is_thin = has_thin_slices();
    across = other_kept.take(
        first_long_loop(other_kept, is_thin ? kShortLoop : ceil_div(kSmallLeaf, along.size)));
    const bool are_outputs_denser =
        across.size > 1 && across.strides[0] != 0 && across.strides[0] < along.strides[0];
    const bool by_rows =
        ((along.size >= kShortLoop && !is_thin) || across.size < 4) && !are_outputs_denser;
    is_staged = call.input.dtype != loops.reads || (by_rows ? along : across).strides[0] != 1;
    by_rows ? size_rows() : size_columns();
    route = recorded(Family::kReduce, by_rows              ? ReduceRoute::kAlongRows
                                      : rows_per_group > 1 ? ReduceRoute::kDownGroups
                                                           : ReduceRoute::kDownColumns);
    tiles_per_run = ceil_div(across.size, tile_size);
    leaves_per_run = ceil_div(along.size, leaf_size);
    if (suits_avx512()) {
      find_loops = EVOX_LOOP(reduce_loops);
      loops = find_loops(call.reduction, accumulator, call.input.dtype, call.skips_nan);
    }
  }

 private:
  // A shorter loop hardly fills a vector, and a smaller leaf does not repay its call.
  static constexpr int64_t kShortLoop = 16;
  static constexpr int64_t kSmallLeaf = 32;
  // So many stay in the first cache.
  static constexpr int64_t kStagedElements = 4096;
  // Each leaf interrupts the stream from memory, which shows if the reducer is cheap.
  static constexpr int64_t kLongestLeaf = 16384;

  // Whether a short, dense loop over the outputs would be a long one, if they lay in the input's
  // order and not row-major.
  bool merges_in_input_order(const ReduceCall& call) {
    constexpr int64_t kLongLoop = 64;
    // A smaller input does not repay the copy.
    constexpr int64_t kMinElements = 4096;
    const auto& kept = other_kept.loops();
    if (kept.size() < 2 || kept[0].strides[0] != 1 || kept[0].size >= kLongLoop ||
        element_count(call.sizes) < kMinElements) {
      return false;
    }
    const Dims& strides = call.input.strides;
    const auto is_kept = [&](size_t dim) { return !call.is_reduced(dim); };
    Dims order(strides.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t dim) { return strides[dim]; });
    Dims& dense = strides_in_input_order = Dims(order.size());
    int64_t step = 1;
    for (const int64_t dim : order) {
      dense[dim] = step;
      step *= is_kept(dim) ? call.sizes[dim] : 1;
    }
    return make_layout(call.sizes, {&strides, &dense}, is_kept).take().size >= kLongLoop;
  }

  // Whether short slices are interleaved, and too few to fill vectors. They are then gathered
  // across a longer loop, which pays sooner for a costly reducer and for slices too short to be
  // grouped.
  bool has_thin_slices() const {
    const auto& kept = other_kept.loops();
    const int64_t enough = int64_t{loops.fields > 1 ? 8 : 4} * (along.size < kShortLoop ? 2 : 1);
    return along.size > 1 && along.size < 64 && !kept.empty() && kept[0].size < enough &&
           kept[0].strides[0] < along.strides[0];
  }

  // Of one field, and at most those of a float32.
  int64_t state_bytes() const {
    return smaller<int64_t>(size_of(accumulator), 4);
  }

  bool is_buffered() const {
    return is_staged || loops.replace_nan != nullptr;
  }

  // Wider vectors leave longer scalar tails, and along a row more lanes to merge. They also lower
  // the clock for what runs next, which a small input does not repay.
  bool suits_avx512() const {
    constexpr int64_t kManyElements = 65536;
    if (reduced_count * across.size * other_kept.count() < kManyElements) {
      return false;
    }
    const int64_t lanes = 64 / size_of(accumulator);
    const bool by_rows = route == ReduceRoute::kAlongRows;
    const int64_t run = by_rows ? leaf_size : tile_size * rows_per_group;
    return run >= 32 * lanes || (run % lanes < lanes / 2 && (!by_rows || run >= 8 * lanes));
  }

  void size_rows() {
    leaf_size =
        smaller(along.size, is_buffered() || loops.fields > 1 ? kStagedElements : kLongestLeaf);
    const int64_t capacity = is_buffered() ? kStagedElements : 16 * kStagedElements;
    tile_size = std::clamp<int64_t>(capacity / along.size, 1, across.size);
  }

  void size_columns() {
    while (across.size * rows_per_group < 128 && rows_per_group * 16 <= along.size) {
      rows_per_group *= 2;
    }
    is_staged = is_staged || (rows_per_group > 1 && along.strides[0] != across.size);
    // A short slice fits one buffer, so that its memory is visited once.
    const int64_t buffered = along.size > 8 && along.size < kShortLoop ? 256 : 512;
    const int64_t widest = is_buffered() ? buffered : 8192 / state_bytes();
    // Rows that are a little too long stay whole, and so adjoin.
    tile_size = across.size <= widest + widest / 2 ? across.size : widest;
    const int64_t groups = is_buffered() ? kStagedElements / (tile_size * rows_per_group) : 256;
    leaf_size = smaller(along.size, smaller<int64_t>(groups, 256) * rows_per_group);
  }

  // The innermost loop of at least this size, or else the longest.
  static size_t first_long_loop(const Layout& layout, int64_t size) {
    const auto& nest = layout.loops();
    const auto best = std::max_element(nest.begin(), nest.end(), [&](auto& a, auto& b) {
      return smaller(a.size, size) < smaller(b.size, size);
    });
    return static_cast<size_t>(best - nest.begin());
  }
};

}  // namespace evox_ops::cpu
