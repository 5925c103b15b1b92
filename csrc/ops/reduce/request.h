// A reduction whose arguments have been checked, and how to run it.
#pragma once

#include <algorithm>
#include <tuple>

#include "core/reduce/reduction.h"
#include "ops/reduce/reduce.h"

namespace evox_ops::ops {

struct Request {
  Name op;
  Reduction reduction;
  at::DimVector dims;  // ascending
  bool keepdim;
  double correction = 1;
  bool skips_nan = false;

  bool reduces(int64_t dim) const {
    return std::binary_search(dims.begin(), dims.end(), dim);
  }

  template <class Size>
  auto result_shape(c10::ArrayRef<Size> sizes, bool keeps_dims) const {
    c10::SmallVector<Size, at::kDimVectorStaticSize> shape;
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
      if (!reduces(dim) || keeps_dims) {
        shape.push_back(reduces(dim) ? Size(1) : sizes[dim]);
      }
    }
    return shape;
  }

  // Drops the reduced dims from a result that has them, if asked to.
  Tensor shaped(const Tensor& result) const {
    return keepdim ? result : drop_dims(result, dims);
  }
};

at::ScalarType value_dtype(Reduction reduction, at::ScalarType input);

enum class Wanted : uint8_t { kValues, kIndices, kBoth };

// The values and the indices. What is not wanted is undefined.
std::tuple<Tensor, Tensor> run_kernel(const Request& request, const Tensor& input, Wanted wanted);

}  // namespace evox_ops::ops
