#include "ops/window/call.h"

#include <algorithm>
#include <numeric>

#include "ops/base/devices.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {

void run_window_kernel(Name op,
                       WindowFold fold,
                       const Tensor& operand,
                       const WindowShape& shape,
                       const Tensor& values,
                       const Tensor& picks) {
  if (!needs_values(values.defined() ? values : picks)) {
    return;
  }
  const Tensor dense = as_contiguous(operand);
  WindowCall call{{shape.to_form(), as_input(dense), as_output(values), as_output(picks)},
                  std::move(fold)};
  // Bits are folded as they are, with no change of order.
  if (is_bitwise(call.computation) && is_wide_unsigned(operand.scalar_type())) {
    call.input.dtype = call.init.dtype = call.out.dtype = arithmetic_dtype(call.out.dtype);
  }
  OnDevice<WindowKernels>(op, operand.device())->fold(call);
}

Tensor fold_with_weights(Name op,
                         WindowFold fold,
                         const Tensor& operand,
                         const Tensor& weights,
                         const Tensor& shifts,
                         const WindowShape& shape) {
  Tensor sums = allocate_result(op, shape.out_sizes(), operand.options());
  if (!needs_values(sums)) {
    return sums;
  }
  const Tensor dense_weights = as_contiguous(weights);
  const Tensor dense_shifts = as_contiguous(shifts);
  fold.weights = as_input(dense_weights);
  fold.init = as_input(dense_shifts);
  fold.init_count = shifts.numel();
  run_window_kernel(op, std::move(fold), operand, shape, sums, {});
  return sums;
}

std::optional<at::DimVector> other_memory_order(const Tensor& tensor,
                                                at::IntArrayRef ordered_dims) {
  if (TORCH_GUARD_OR_TRUE(tensor.sym_is_contiguous())) {
    return std::nullopt;
  }
  const bool is_symbolic = tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
  if (!is_symbolic && !tensor.is_non_overlapping_and_dense()) {
    return std::nullopt;
  }
  at::DimVector order(tensor.dim());
  std::iota(order.begin(), order.end(), 0);
  // An insertion sort, which stays in bounds even if symbolic strides compare inconsistently.
  const auto is_outside = [&](int64_t a, int64_t b) {
    return TORCH_GUARD_OR_FALSE(tensor.sym_stride(a).sym_gt(tensor.sym_stride(b)));
  };
  for (size_t next = 1; next < order.size(); ++next) {
    for (size_t i = next; i > 0 && is_outside(order[i], order[i - 1]); --i) {
      std::swap(order[i], order[i - 1]);
    }
  }
  const at::DimVector places = inverse_of(order);
  const bool keeps_order =
      std::ranges::is_sorted(ordered_dims, {}, [&](int64_t dim) { return places[dim]; });
  return keeps_order &&
                 (!is_symbolic || TORCH_GUARD_OR_FALSE(tensor.permute(order).sym_is_contiguous()))
             ? std::optional(order)
             : std::nullopt;
}

at::DimVector inverse_of(at::IntArrayRef order) {
  at::DimVector inverse(order.size());
  for (int64_t dim = 0; dim < std::ssize(inverse); ++dim) {
    inverse[order[dim]] = dim;
  }
  return inverse;
}

}  // namespace evox_ops::ops
