// Derivative formulas for kernels. Unlike a torch::autograd::Function, these work under
// torch.func. They are written with differentiable operators, which gives every higher order.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

#include "ops/base/checks.h"
#include "ops/base/registration.h"

namespace evox_ops::ops {

// A call of an operator that takes its tensors first, and returns one tensor.
struct Call {
  std::vector<Tensor> tensors;
  std::vector<c10::IValue> options;      // the other arguments
  std::vector<at::SymDimVector> shapes;  // of the tensors, which call_with_formula fills in
};

struct Formula {
  // One gradient per tensor. Those that are not wanted may be undefined.
  std::vector<Tensor> (*backward)(const Call& call,
                                  const Tensor& grad,
                                  const std::vector<bool>& wanted);
  // A tensor that has no tangent has an undefined one.
  Tensor (*forward)(const Call& call, const std::vector<Tensor>& tangents);
  // Whether `backward` reads a tensor. If not, it finds it undefined. Null means that it reads all.
  bool (*reads_tensor)(const Call& call, size_t index) = nullptr;
};

// Runs the call on the stack below autograd, and differentiates its result as that of `call`.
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
