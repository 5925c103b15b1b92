// A reduction whose arguments have been checked, and how to run it.
#pragma once

#include <algorithm>
#include <tuple>

#include "core/reduce/reduction.h"
#include "ops/reduce/digits.h"
#include "ops/reduce/reduce.h"

namespace evox_ops::ops {

struct Request {
  Name op;
  Reduction reduction;
  at::DimVector dims;  // ascending
  bool keepdim;
  double correction = 1;
  bool skips_nan = false;
  // For a quantile, which is no fold. Its dims and dtypes are checked as its `reduction`'s are.
  std::optional<double> q{};
  // Whether the elements are read as float64, which the result then is too.
  bool is_wide = false;

  Request with(Reduction other) const {
    return {op, other, dims, keepdim, correction, skips_nan};
  }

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

// Of the values, and of the result, which is the index if there is one.
at::ScalarType value_dtype(Domain domain, at::ScalarType input);
at::ScalarType result_dtype(Domain domain, at::ScalarType input);
// Of a rank. It is at least float32, since bfloat16 rounds a place above 128.
at::ScalarType place_dtype(at::ScalarType input);

enum class Wanted : uint8_t { kValues, kIndices, kBoth };

// The values and the indices. What is not wanted is undefined.
std::tuple<Tensor, Tensor> run_kernel(const Request& request, const Tensor& input, Wanted wanted);

// The kernel's values, with no care for the digits of int64.
OfSlices values_by(const Request& request);

// The kernel of _quantile, and a call of that operator.
Tensor compute_quantile(const Request& request, const Tensor& input);
Tensor call_quantile(const Request& request, const Tensor& input);

// A shorter way to the gradient of l2, var, std or log_sum, in float32 or wider. It looks at the
// values, and is undefined unless the tensors are plain and no step leaves the range.
Tensor gradient_of_plain(const Request& request, const Tensor& input, const Tensor& result_grad);

}  // namespace evox_ops::ops
