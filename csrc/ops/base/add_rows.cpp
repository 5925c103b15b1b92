#include "ops/base/add_rows.h"

#include <span>

#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

template <class T>
void add_dense_rows(double* sums, const T* terms, std::span<const int64_t> picks, int64_t width) {
  // Entering the inner loop would cost more than its one addition.
  if (width == 1) {
    for (const int64_t pick : picks) {
      sums[pick] += *terms++;
    }
    return;
  }
  for (const int64_t pick : picks) {
    for (double& sum : std::span(sums + pick * width, width)) {
      sum += *terms++;
    }
  }
}

}  // namespace

bool can_add_rows(const Tensor& picks, const Tensor& terms) {
  return is_plain_cpu(picks) && is_plain_cpu(terms) &&
         (terms.scalar_type() == at::kFloat || terms.scalar_type() == at::kDouble);
}

void add_rows(const Tensor& sums, const Tensor& picks, const Tensor& terms) {
  const Tensor dense = terms.contiguous();
  const Tensor dense_picks = picks.contiguous();
  const auto add = [&](const auto* data) {
    add_dense_rows(sums.mutable_data_ptr<double>(), data,
                   std::span(dense_picks.const_data_ptr<int64_t>(), picks.numel()),
                   sums.dim() == 1 ? 1 : sums.size(1));
  };
  terms.scalar_type() == at::kFloat ? add(dense.const_data_ptr<float>())
                                    : add(dense.const_data_ptr<double>());
}

}  // namespace evox_ops::ops
