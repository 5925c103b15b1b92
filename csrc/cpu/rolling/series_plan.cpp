#include <algorithm>

#include "cpu/rolling/series.h"

namespace evox_ops::cpu {
namespace {

// The suffixes of a longer chunk would leave the L1 cache far behind.
constexpr int64_t kMaxChunk = 512;
// A shorter line costs more to find in the series than to fold.
constexpr int64_t kMinLineElements = 48;
constexpr int64_t kMaxDirectWindow = 5;
// A spread that is folded directly also saves divisions.
constexpr int64_t kMaxDirectSpread = 8;
constexpr int64_t kDirectElements = 4096;
constexpr int64_t kLaneElements = 1024;
// Not a power of two, whose rows would share a few sets of the cache.
constexpr int64_t kMaxTileColumns = 400;
constexpr int64_t kTileElements = 32768;

// The length of chunk that leaves the least of a window over.
int64_t chunk_of(int64_t window) {
  if (window <= kMaxChunk) {
    return window;
  }
  int64_t best = kMaxChunk / 2;
  for (int64_t length = best; length > kMaxChunk / 4; --length) {
    best = window % length < window % best ? length : best;
  }
  return best;
}

}  // namespace

std::optional<SeriesPlan> SeriesPlan::of(const WindowCall& call, DType accumulator) {
  const WindowPasses passes = plan_passes(1, call.axes);
  const auto [outer, axis, inner] = passes[0];
  const int64_t span = (axis.out_size - 1) * axis.stride + axis.window;
  if (passes.size() > 1 || !is_floating(accumulator) || axis.window == 1 ||
      axis.size * inner < kMinLineElements || span / 2 > axis.size + axis.out_size) {
    return std::nullopt;
  }
  const StatisticLoops loops =
      EVOX_LOOP(statistic_loops)(call.folded_statistic(accumulator), accumulator);
  SeriesPlan plan{
      accumulator, loops, {size_of(accumulator), loops.states.fields, false}, passes[0], span};
  if (traits_of(call.rolling.statistic).is_indexed) {
    const Rolling& rolling = call.rolling;
    plan.has_flat_indices = rolling.index_step != inner || rolling.index_count != axis.size;
    const bool fits = accumulator == DType::kFloat64 || outer * span < kHighest<int32_t> / 4;
    if (!fits || (plan.has_flat_indices && rolling.index_count != call.input_count())) {
      return std::nullopt;
    }
  }
  const int64_t most_taps = is_spread(call.rolling.statistic) ? kMaxDirectSpread : kMaxDirectWindow;
  plan.is_direct =
      loops.fold_directly != nullptr && axis.window <= most_taps && inner <= kMaxTileColumns;
  const bool is_narrow = !plan.is_direct && plan.format.is_narrow(inner);
  plan.lanes = is_narrow ? loops.states.passes.vector_bytes / plan.format.element_size : 1;
  plan.column_tiles = ceil_div(inner, kMaxTileColumns);
  plan.chunk = chunk_of(axis.window);
  const int64_t elements = plan.is_direct ? kDirectElements : kTileElements * plan.column_tiles;
  const int64_t rows = (is_narrow ? kLaneElements : elements) / inner;
  const int64_t needed = ceil_div(outer * span - axis.window + 1, plan.lanes * plan.chunk);
  // A lane holds at least the 16 bytes that are transposed at a time.
  const int64_t fewest = is_narrow ? ceil_div(4, plan.chunk) : 1;
  plan.chunks_per_lane =
      plan.has_gaps() ? 1 : std::max(std::min(rows / plan.chunk, needed), fewest);
  return plan;
}

}  // namespace evox_ops::cpu
