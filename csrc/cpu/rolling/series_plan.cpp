#include <algorithm>

#include "cpu/rolling/series.h"

namespace evox_ops::cpu {
namespace {

// The suffixes of a longer chunk would leave the L1 cache far behind.
constexpr int64_t kMaxChunk = 512;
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

SeriesPlan::SeriesPlan(const WindowPass& pass,
                       DType accumulator,
                       const StatisticLoops& loops,
                       bool is_direct)
    : accumulator(accumulator),
      loops(loops),
      format{size_of(accumulator), loops.states.fields, false},
      pass(pass),
      span(pass.axis.span()),
      chunk(chunk_of(pass.axis.window)),
      column_tiles(is_direct ? 1 : ceil_div(pass.inner, kMaxTileColumns)),
      is_direct(is_direct) {
  const bool is_narrow = !is_direct && format.is_narrow(pass.inner);
  lanes = is_narrow ? loops.states.passes.vector_bytes / format.element_size : 1;
  const int64_t elements = is_direct ? kDirectElements : kTileElements * column_tiles;
  const int64_t rows = (is_narrow ? kLaneElements : elements) / pass.inner;
  const int64_t needed = ceil_div(pass.outer * span - pass.axis.window + 1, lanes * chunk);
  // A lane holds at least the 16 bytes that are transposed at a time.
  const int64_t fewest = is_narrow ? ceil_div(4, chunk) : 1;
  chunks_per_lane = has_gaps() ? 1 : std::max(std::min(rows / chunk, needed), fewest);
}

}  // namespace evox_ops::cpu
