// Groups the queries of a call by their set of candidates, so that a set which is broadcast over
// batch dims is prepared only once.
#pragma once

#include <cstddef>
#include <optional>

#include "core/base/layout.h"
#include "core/search/kernels.h"

namespace evox_ops {

struct SearchSets {
  // A query's offsets are its set's plus its own. kResult counts queries, and kOwnRow rows of x.
  enum Operand : uint8_t { kResult, kX, kOwnRow, kY, kWeight };

  Layout sets;
  Layout queries;  // of one set
};

inline SearchSets group_by_set(const SearchCall& call, const std::optional<Input>& weight = {}) {
  const size_t rows_dim = call.batch.size();
  Dims sizes = call.batch;
  sizes.push_back(call.queries);
  const Dims result = row_major_strides(sizes);
  Dims own_row(sizes.size());
  Dims y = call.y.strides;
  Dims weights = weight ? weight->strides : own_row;
  own_row[rows_dim] = 1;
  y[rows_dim] = weights[rows_dim] = 0;
  const SmallVector<const Dims*> strides{&result, &call.x.strides, &own_row, &y, &weights};
  const auto changes_set = [&](size_t dim) { return y[dim] != 0 || weights[dim] != 0; };
  return {make_layout(sizes, strides, changes_set),
          make_layout(sizes, strides, [&](size_t dim) { return !changes_set(dim); })};
}

}  // namespace evox_ops
