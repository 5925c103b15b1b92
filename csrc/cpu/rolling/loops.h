// The inner loops of `rolling`, over elements of the accumulator's dtype. Steps count elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/rolling/statistic.h"
#include "cpu/window/passes/loops.h"

namespace evox_ops::cpu {

// Rows of `width` elements, at least a vector, in `count` chunks of `length` rows.
struct Chunks {
  const std::byte* rows;
  int64_t pitch;
  int64_t width;
  int64_t length;
  int64_t count;
  // The index of an element is first_index, plus its row, plus its lane times lane_step.
  int64_t first_index;
  int64_t lane_step;
};

// A state for each column of one chunk. A vector's lie at its first column times `step`.
struct ChunkStates {
  States states;
  int64_t step;
};

// The windows that start in some chunks. Each is the rest of its chunk, then any gap, then `lead`
// rows of `tails` from the chunk's own first row on, and one more for each row that it left out.
struct ChunkWindows {
  Chunks heads;
  const std::byte* tails;
  int64_t lead;
  int64_t window;
  ChunkStates gaps;  // null for none
  std::byte* results;
  int64_t result_pitch;
  std::byte* suffixes;  // room for a vector of states for each row of a chunk
  // Memory as large as the results to bring into the cache meanwhile.
  const std::byte* upcoming[2];
};

// Each integer that is not negative becomes integer * scale + offset + column * column_step.
struct Renumbering {
  int64_t scale;
  int64_t offset;
  int64_t column_step;
};

struct StatisticLoops {
  WindowLoops states;  // only the passes
  // An indexed reducer finds the indices in the states already. The elements may be their values.
  void (*lift)(States states, const void* elements, int64_t count, const Rolling& rolling);
  void (*finish)(void* results, ConstStates states, int64_t count, const Rolling& rolling);

  // The rest go from elements to results at once, and are only for floats.
  void (*total)(ChunkStates totals, const Chunks& chunk, const Rolling& rolling);
  void (*sweep)(const ChunkWindows& windows, const Rolling& rolling);
  // A result for each of a row's elements, from its column. Null for an indexed reducer.
  void (*fold_directly)(
      void* results, const void* elements, int64_t pitch, Extent extent, const Rolling& rolling);
  // Between dense vectors and a vector's worth of rows, of at least 16 bytes.
  void (*rows_to_lanes)(void* lanes, const void* rows, int64_t pitch, int64_t length);
  void (*lanes_to_rows)(void* rows, int64_t pitch, const void* lanes, int64_t length);
  void (*write_integers)(int64_t* target,
                         int64_t target_pitch,
                         SourceRows source,
                         Extent extent,
                         Renumbering renumbering);
};

template <Isa = Isa::kAvx512>
StatisticLoops statistic_loops(Statistic statistic, DType accumulator);

}  // namespace evox_ops::cpu
