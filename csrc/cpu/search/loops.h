// The inner loops of nearest and dominance_sum.
#pragma once

#include <cstdint>

#include "core/search/kernels.h"
#include "core/search/neighbours.h"
#include "cpu/base/isa.h"
#include "cpu/search/tiles.h"

namespace evox_ops::cpu {

// The key holds the bits of a squared distance, which order as integers do.
template <class T>
using SquaredNeighbour = Neighbour<SignedOfSize<sizeof(T)>, RowNumber<T>>;

// Queries are stored in groups, column by column, so that a scan reads a group through one pointer.
inline constexpr int64_t kQueriesPerGroup = 8;

// Where a query's first column is. Its next ones are kQueriesPerGroup apart.
EVOX_INLINE int64_t start_of_query(int64_t query, int64_t columns) {
  return query / kQueriesPerGroup * kQueriesPerGroup * columns + query % kQueriesPerGroup;
}

// Queries with finite coordinates of the tree's type, T.
struct NearestQueries {
  int64_t count;
  int64_t k;
  const void* coordinates;  // T, in whole groups
  const int32_t* own_rows;  // the row that each must not find, or -1
  // SquaredNeighbour<T> [count][k], in no order. A place that no candidate with a finite square
  // takes gets the index -1.
  void* neighbours;
};

// It finds the same whether or not the tree has boxes, and whatever the order of its points.
using NearestLoop = void (*)(const TreeView& tree, const NearestQueries& queries);

// An angle is searched as the Euclidean distance of unit vectors.
template <Isa = Isa::kAvx512>
NearestLoop nearest_loop(DType dtype, Metric metric);

// The squared distance of two dense rows, which may be NaN if one is infinite.
using SquareLoop = double (*)(const double* query, const void* candidate, int64_t columns);

// For a candidate of this dtype, and not for an angle.
template <Isa = Isa::kAvx512>
SquareLoop square_loop(DType dtype, Metric metric);

// For each level of a tree, the total weight in each entry: W [tiles][kTileEntries].
// Level 0 may be null, if each point weighs 1.
struct TreeWeights {
  const void* levels[kMaxTreeLevels];
};

inline constexpr int kQueriesPerWalk = 64;

// Stores a W for each of 1 to kQueriesPerWalk dense queries: the weight of the points that are
// nowhere above it.
using DominanceLoop = void (*)(
    const TreeView& tree, const TreeWeights& weights, const void* queries, int count, void* totals);

// W is Total of the weights' type.
template <Isa = Isa::kAvx512>
DominanceLoop dominance_loop(DType points, DType weights);

}  // namespace evox_ops::cpu
