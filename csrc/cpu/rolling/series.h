// A statistic along one dim, in one sweep that stores no states but a chunk's suffixes.
//
// The lines, each with its padding, follow one another as one series of *places*. That is cut into
// chunks as long as the window, or if that is long, into shorter ones: then all the windows that
// start in a chunk share a gap of whole chunks, whose state comes from a window over their totals.
// Vectors run across the columns of a place. If those are few, each lane takes a run of chunks.
#pragma once

#include <cstdint>

#include "core/rolling/kernels.h"
#include "cpu/rolling/loops.h"
#include "cpu/window/passes/pass.h"

namespace evox_ops::cpu {

struct SeriesPlan {
  DType accumulator;
  StatisticLoops loops;
  StateFormat format;
  WindowPass pass;
  int64_t span{};   // the places of a line
  int64_t lanes{};  // 1 if vectors run across the columns
  int64_t chunk{};
  int64_t chunks_per_lane{};
  int64_t column_tiles{};
  // Whether each window is folded by itself, where it lies.
  bool is_direct;

  SeriesPlan(const WindowPass& pass,
             DType accumulator,
             const StatisticLoops& loops,
             bool is_direct);

  bool has_gaps() const {
    return chunk < pass.axis.window;
  }
  int64_t places_per_lane() const {
    return chunk * chunks_per_lane;
  }
  int64_t places_per_tile() const {
    return lanes * places_per_lane();
  }
  // The tiles in which some window starts, and those that hold any place.
  int64_t window_tiles() const {
    return ceil_div(pass.outer * span - pass.axis.window + 1, places_per_tile());
  }
  int64_t place_tiles() const {
    return ceil_div(pass.outer * span, places_per_tile());
  }
};

void fold_series(const RollingCall& call, const SeriesPlan& plan);

}  // namespace evox_ops::cpu
