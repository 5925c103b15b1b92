#include "ops/base/pick_sums.h"

#include <ATen/OpMathType.h>

#include "core/elementwise/kernels.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {

bool has_pick_sum_kernel(const Tensor& terms, const Tensor& picks) {
  return ElementwiseKernels::kCpu.sum_by_pick != nullptr && is_plain_cpu(terms) &&
         is_plain_cpu(picks) && !terms.is_complex() && terms.numel() > 0;
}

Tensor sum_by_pick(const Tensor& terms,
                   const Tensor& picks,
                   const c10::SymInt& rows,
                   at::ScalarType dtype,
                   const c10::SymInt& items,
                   const SecondPicks& second) {
  if (!has_pick_sum_kernel(terms, picks) || rows == 0) {
    const Tensor wide = terms.to(dtype);
    const Tensor slots = picks.add(1).unsqueeze(1).expand_symint(terms.sym_sizes());
    return wide.new_zeros({})
        .expand_symint({rows + 1, terms.sym_size(1)})
        .scatter_add(0, slots, wide)
        .slice(0, 1);
  }
  const Tensor dense = widened(terms).contiguous();
  const Tensor dense_picks = picks.contiguous();
  Tensor sums = allocate("backward", {rows.expect_int(), terms.size(1)},
                         terms.options().dtype(at::toOpMathType(dtype)));
  PickSumCall call{items.expect_int(),
                   sums.size(0),
                   picks.numel(),
                   terms.size(1),
                   dense_picks.const_data_ptr<int64_t>(),
                   as_input(dense),
                   as_output(sums)};
  if (second.picks.defined()) {
    call.second_picks = second.picks.const_data_ptr<int64_t>();
    call.shares = as_input(second.shares).data;
  }
  ElementwiseKernels::kCpu.sum_by_pick(call);
  return sums;
}

}  // namespace evox_ops::ops
