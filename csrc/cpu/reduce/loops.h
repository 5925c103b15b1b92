// The inner loops of reductions.
#pragma once

#include <cstdint>

#include "core/reduce/reduction.h"
#include "cpu/base/block.h"
#include "cpu/base/isa.h"
#include "cpu/base/states.h"

namespace evox_ops::cpu {

// A non-empty block whose rows are dense.
struct Leaf {
  const void* data;
  int64_t pitch;
  Extent extent;
  // The k-th element that is folded into a state has the index first_index + k * index_step.
  int64_t first_index;
  int64_t index_step;
};

struct ReduceLoops {
  DType reads;  // the dtype of the leaves
  int fields;   // in a state
  // One state per row, or per column.
  void (*fold_rows)(States out, const Leaf& leaf);
  void (*fold_columns)(States out, const Leaf& leaf);
  void (*merge)(States into, ConstStates other, int64_t count);
  // The results may replace the states' values.
  void (*finish)(void* results, ConstStates states, int64_t count, Tally tally);
  // Makes a dense copy of a leaf with stand-ins for its NaNs, if that is how they are skipped.
  void (*replace_nan)(void* target, const Leaf& leaf){};
  // Gives the index -1 to the states that have picked a NaN, if there can be any.
  void (*mark_nan)(States states, int64_t count){};
};

// The loops read `stored` if they can widen it, and otherwise the accumulator's dtype.
template <Isa = Isa::kAvx512>
ReduceLoops reduce_loops(Reduction reduction, DType accumulator, DType stored, bool skips_nan);

}  // namespace evox_ops::cpu
