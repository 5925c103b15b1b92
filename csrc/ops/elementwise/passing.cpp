#include "ops/elementwise/passing.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/elementwise/kernels.h"
#include "ops/base/tensors.h"
#include "ops/elementwise/elementwise.h"

namespace evox_ops::ops {
namespace {

constexpr Name kBackward = "backward";

bool suits_kernel(const Tensor& grad) {
  return is_plain_cpu(grad) && grad.is_floating_point() && grad.numel() > 0;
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
