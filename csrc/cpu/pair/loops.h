// The inner loops of rolling_pair. Each lane of a vector follows one column.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/pair/statistic.h"
#include "core/window/line.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Dense rows. The last vector of each may run on into what follows, and those lanes mean nothing.
struct PairRows {
  const double* x;
  const double* y;
  int64_t width;
};

// Where the next sweep's elements lie, or this one's results will, to bring them into the cache
// meanwhile.
struct Upcoming {
  const std::byte* data;
  // In bytes. They may wrap, since an address need not be valid.
  uintptr_t first;
  uintptr_t per_output;
  uintptr_t per_column;
};

// The windows down some rows, in runs of outputs that all reach the end of their first's window.
struct PairSweep {
  PairRows rows;
  WindowLine line;
  int64_t run;
  const std::byte* shared;  // states that every window holds besides its rows, or null
  std::byte* suffixes;      // room for a state for each row of a window, and one more
  double* results;
  int64_t result_pitch;  // whole vectors
  Upcoming upcoming[3];
};

// States come one for each vector of a row.
struct PairLoops {
  int64_t lanes;
  int64_t state_bytes;
  void (*clear)(std::byte* states, int64_t count);
  void (*absorb)(std::byte* states, PairRows rows, int64_t row_count);
  void (*merge)(std::byte* states, const std::byte* a, const std::byte* b, int64_t count);
  void (*sweep)(const PairSweep& sweep, PairRule rule);
};

template <Isa = Isa::kAvx512>
PairLoops pair_loops(bool is_scaled);

}  // namespace evox_ops::cpu
