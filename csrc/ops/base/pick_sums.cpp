#include "ops/base/pick_sums.h"

#include <ATen/OpMathType.h>

#include "core/elementwise/kernels.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {

Tensor sum_by_pick(const Tensor& terms,
                   const Tensor& picks,
                   const c10::SymInt& rows,
                   at::ScalarType dtype,
                   const c10::SymInt& items) {
  const auto kernel = ElementwiseKernels::kCpu.sum_by_pick;
  if (kernel == nullptr || !is_plain_cpu(terms) || !is_plain_cpu(picks) || terms.is_complex() ||
      terms.numel() == 0 || rows == 0) {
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
  kernel({items.expect_int(), sums.size(0), picks.numel(), terms.size(1),
          dense_picks.const_data_ptr<int64_t>(), as_input(dense), as_output(sums)});
  return sums;
}

}  // namespace evox_ops::ops
