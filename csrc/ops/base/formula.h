// Derivative formulas for kernels. Unlike a torch::autograd::Function, these work under
// torch.func. They are written with differentiable operators, which gives every higher order.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

#include "ops/base/checks.h"
#include "ops/base/registration.h"

namespace evox_ops::ops {

// A call of an operator that takes its tensors first, and returns only tensors.
struct Call {
  std::vector<Tensor> tensors;
  std::vector<c10::IValue> options;  // the other arguments
  // call_with_formula fills these in.
  std::vector<at::SymDimVector> shapes{};  // of the tensors
  std::vector<Tensor> outputs{};
};

// Whether a backward pass reads a tensor of the call. If not, it finds it undefined.
using Reads = bool (*)(const Call& call, size_t index);

inline bool reads_all(const Call& /*call*/, size_t /*index*/) {
  return true;
}
inline bool reads_none(const Call& /*call*/, size_t /*index*/) {
  return false;
}

// Any gradient or tangent may be undefined, which stands for zeros or for one that is not wanted.
// Those that a function is given are not all undefined.
struct Formula {
  // From a gradient per output to one per tensor.
  std::vector<Tensor> (*backward)(const Call& call,
                                  const std::vector<Tensor>& grads,
                                  const std::vector<bool>& wanted);
  // From a tangent per tensor to one per output.
  std::vector<Tensor> (*forward)(const Call& call, const std::vector<Tensor>& tangents);
  Reads reads_tensor = reads_all;
  Reads reads_output = reads_none;
};

// For an operator of which only the first output has a derivative: kBackward takes that one's
// gradient, and kForward returns its tangent.
template <auto kBackward, auto kForward>
constexpr Formula of_first_output(Reads reads_tensor = reads_all,
                                  Reads reads_output = reads_none) noexcept {
  return {[](const Call& call, const std::vector<Tensor>& grads, const std::vector<bool>& wanted) {
            return kBackward(call, grads[0], wanted);
          },
          [](const Call& call, const std::vector<Tensor>& tangents) {
            return std::vector{kForward(call, tangents)};
          },
          reads_tensor, reads_output};
}

// Runs the call on the stack below autograd, and differentiates its results as those of `call`.
void call_with_formula(const Formula& formula,
                       Call call,
                       const c10::OperatorHandle& op,
                       c10::DispatchKeySet keys,
                       Stack* stack);

Call call_on_stack(const c10::OperatorHandle& op, const Stack& stack);

// The boxed kernel for an operator's Autograd key.
template <const Formula& kFormula>
void differentiate(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  call_with_formula(kFormula, call_on_stack(op, *stack), op, keys, stack);
}

}  // namespace evox_ops::ops
