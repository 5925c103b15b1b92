// A loop nest over strided operands, reduced to as few loops as their strides allow.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "core/base/small_vector.h"

namespace evox_ops {

// One size or stride per dim. Strides count elements and are never negative.
using Dims = SmallVector<int64_t>;

class Layout {
 public:
  struct Loop {
    int64_t size;
    Dims strides;  // one per operand
  };

  // Drops loops of size 1, puts those along which the first operand moves least first (but last
  // those along which it stands still), and merges neighbours that every operand crosses evenly.
  Layout(std::vector<Loop> loops, size_t operand_count)
      : loops_(std::move(loops)), operand_count_(operand_count) {
    std::erase_if(loops_, [](const Loop& loop) { return loop.size == 1; });
    std::sort(loops_.begin(), loops_.end(), [](const Loop& a, const Loop& b) {
      return static_cast<uint64_t>(a.strides[0] - 1) < static_cast<uint64_t>(b.strides[0] - 1);
    });
    for (size_t outer = 1; outer < loops_.size();) {
      if (continues(loops_[outer - 1], loops_[outer])) {
        loops_[outer - 1].size *= take(outer).size;
      } else {
        ++outer;
      }
    }
  }

  // Innermost first.
  const std::vector<Loop>& loops() const {
    return loops_;
  }

  int64_t count() const {
    int64_t product = 1;
    for (const Loop& loop : loops_) {
      product *= loop.size;
    }
    return product;
  }

  // Takes a loop out of the nest, for the caller to run. Past the end, that is a loop of size 1.
  Loop take(size_t position = 0) {
    if (position >= loops_.size()) {
      return {1, Dims(operand_count_)};
    }
    Loop loop = std::move(loops_[position]);
    loops_.erase(loops_.begin() + static_cast<ptrdiff_t>(position));
    return loop;
  }

  // Where `operand` stands at iteration `index` of the nest.
  int64_t offset(int64_t index, size_t operand) const {
    int64_t sum = 0;
    for (const Loop& loop : loops_) {
      if (index < loop.size) {
        return sum + index * loop.strides[operand];
      }
      sum += index % loop.size * loop.strides[operand];
      index /= loop.size;
    }
    return sum;
  }

 private:
  static bool continues(const Loop& inner, const Loop& outer) {
    return std::equal(inner.strides.begin(), inner.strides.end(), outer.strides.begin(),
                      [&](int64_t step, int64_t next) { return step * inner.size == next; });
  }

  std::vector<Loop> loops_;
  size_t operand_count_;
};

// The nest over the dims of `sizes` that `includes` accepts, for operands with these strides.
template <class Predicate>
Layout make_layout(const Dims& sizes, const SmallVector<const Dims*>& strides, Predicate includes) {
  std::vector<Layout::Loop> loops;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (includes(dim)) {
      loops.reserve(sizes.size());
      loops.push_back({sizes[dim], Dims(strides.size())});
      std::transform(strides.begin(), strides.end(), loops.back().strides.begin(),
                     [&](const Dims* operand) { return (*operand)[dim]; });
    }
  }
  return {std::move(loops), strides.size()};
}

inline int64_t element_count(const Dims& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

inline Dims row_major_strides(const Dims& sizes) {
  Dims strides(sizes.size());
  int64_t step = 1;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    strides[dim] = step;
    step *= sizes[dim];
  }
  return strides;
}

}  // namespace evox_ops
