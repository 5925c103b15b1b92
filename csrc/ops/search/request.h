// What the searches and their derivatives share. `x` holds the queries, and `y` the candidates.
#pragma once

#include "core/search/kernels.h"
#include "ops/base/formula.h"

namespace evox_ops::ops {

// Returns the batch shape, to which both broadcast. `y_name` is "x" where x stands in for y.
at::SymDimVector check_search(Name op, const Tensor& x, Name y_name, const Tensor& y);

// The tensor in another dtype. What it repeats by a stride of 0 is converted once.
Tensor convert_once(const Tensor& tensor, at::ScalarType dtype);

// A kernel's call, with the tensors that it points into.
class PreparedSearch {
 public:
  PreparedSearch(const Tensor& x, const Tensor& y, c10::SymIntArrayRef batch, at::ScalarType dtype);

  const SearchCall& call() const {
    return call_;
  }

 private:
  Tensor x_;
  Tensor y_;
  SearchCall call_;
};

Metric parse_metric(Name metric);

// Of _nearest.
extern const Formula kNearestFormula;

}  // namespace evox_ops::ops
