#include "ops/elementwise/passing.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/elementwise/kernels.h"
#include "ops/base/devices.h"
#include "ops/base/promotion.h"
#include "ops/base/tensors.h"
#include "ops/elementwise/elementwise.h"

namespace evox_ops::ops {
namespace {

constexpr Name kBackward = "backward";

bool suits_kernel(const Tensor& grad) {
  return is_plain_cpu(grad) && grad.is_floating_point() && grad.numel() > 0;
}

bool suits_split(at::TensorList operands, const Tensor& grad) {
  const bool has_kernel = grad.is_cpu() ? ElementwiseKernels::kCpu.split_by_pick != nullptr
                                        : kHasCudaKernels && grad.is_cuda();
  return has_kernel && is_plain_anywhere(grad) && grad.numel() > 0 && grad.dim() <= kMaxSplitRank &&
         std::all_of(operands.begin(), operands.end(), [&](const Tensor& x) {
           return is_plain_anywhere(x) && x.dtype() == grad.dtype() &&
                  (x.device() == grad.device() || is_cpu_scalar(x));
         });
}

// Calls `kernel(sizes, inputs, output)`, where the last input is the gradient.
template <class Kernel>
Tensor pass_by(const Kernel& kernel,
               at::IntArrayRef sizes,
               at::TensorList operands,
               const Tensor& grad) {
  if (!suits_kernel(grad) || !std::all_of(operands.begin(), operands.end(), [&](const Tensor& x) {
        return suits_kernel(x) && x.dtype() == grad.dtype();
      })) {
    return {};
  }
  std::vector<Input> inputs;
  inputs.reserve(operands.size() + 1);
  for (const Tensor& operand : operands) {
    inputs.push_back(as_input(operand, sizes.size()));
  }
  inputs.push_back(as_input(grad, sizes.size()));
  Tensor out = allocate_like(kBackward, sizes, grad.options(), inputs);
  kernel(Dims(sizes), inputs, as_output(out));
  return out;
}

}  // namespace

Tensor pass_to_pick(Selection selection, size_t pick, at::TensorList operands, const Tensor& grad) {
  const auto kernel = ElementwiseKernels::kCpu.pass_to_pick;
  if (kernel == nullptr || !is_plain_cpu(grad)) {
    return {};
  }
  return pass_by([&](const auto&... call) { kernel(selection, pick, call...); }, grad.sizes(),
                 operands, grad);
}

std::vector<Tensor> split_by_pick(Selection selection,
                                  at::TensorList operands,
                                  const Tensor& grad,
                                  const std::vector<bool>& wanted) {
  if (!suits_split(operands, grad) ||
      std::find(wanted.begin(), wanted.end(), true) == wanted.end()) {
    return {};
  }
  // The dtypes match, so no tensor is made that would have to be kept.
  Tensor unused;
  std::vector<Input> inputs;
  inputs.reserve(operands.size() + 1);
  for (const Tensor& operand : operands) {
    inputs.push_back(to_input(operand, grad.scalar_type(), grad.dim(), unused));
  }
  inputs.push_back(as_input(grad));
  std::vector<Tensor> results(operands.size());
  std::vector<Output> outs(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (wanted[i]) {
      results[i] = allocate_like(kBackward, grad.sizes(), grad.options(), inputs);
      outs[i] = as_output(results[i]);
    }
  }
  OnDevice<ElementwiseKernels>(kBackward, grad.device())
      ->split_by_pick(selection, Dims(grad.sizes()), inputs, outs);
  return results;
}

Tensor pass_to_numbers(const Tensor& input, const Tensor& grad) {
  const auto kernel = ElementwiseKernels::kCpu.pass_to_numbers;
  return kernel == nullptr || !is_plain_cpu(input) ? Tensor()
                                                   : pass_by(kernel, input.sizes(), input, grad);
}

Tensor pass_to_choice(const Tensor& label, size_t count, size_t pick, const Tensor& grad) {
  if (!suits_kernel(grad) || !is_plain_cpu(label)) {
    return {};
  }
  const size_t rank = grad.dim();
  // A label past the last value picks that one, so one 0 stands for all those after `pick`.
  std::vector<Input> values(std::min(pick + 2, count), as_constant(0, grad.scalar_type(), rank));
  values[pick] = as_input(grad);
  const Input labels = as_input(label, rank);
  Tensor out =
      allocate_like(kBackward, grad.sizes(), grad.options(), std::array{labels, values[pick]});
  ElementwiseKernels::kCpu.choose(Dims(grad.sizes()), labels, values, as_output(out));
  return out;
}

}  // namespace evox_ops::ops
