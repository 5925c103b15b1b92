// The eager derivatives of clamp, maximum, minimum and switch, which pass on those of the operand
// that was picked. They are written with `switch`, since torch.where takes ten times as long on
// the CPU when its condition is unpredictable.

#include <ATen/ops/arange.h>

#include <vector>

#include "ops/base/tensors.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/passing.h"
#include "ops/reduce/reduce.h"

namespace evox_ops::ops {
namespace {

Tensor call_maximum(const Tensor& a, const Tensor& b) {
  static const auto kMaximum = find_operator<Tensor(const Tensor&, const Tensor&)>("maximum");
  return kMaximum.call(a, b);
}

// The gradients of the call's tensors, from `by_kernel(i)` if that is defined. Otherwise
// `passed_over(i)` is 0 where tensor i was picked, and positive elsewhere. Autograd would sum those
// of broadcast tensors only once it held them all.
template <class ByKernel, class PassedOver>
std::vector<Tensor> gradients(const Call& call,
                              const Tensor& grad,
                              const std::vector<bool>& wanted,
                              const ByKernel& by_kernel,
                              const PassedOver& passed_over) {
  std::vector<Tensor> results(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) {
      Tensor whole = by_kernel(i);
      whole = whole.defined() ? whole : call_switch(passed_over(i), {grad, grad.new_zeros({})});
      results[i] = sum_to_shape(std::move(whole), call.shapes[i]);
    }
  }
  return results;
}

Tensor tangent_or_zeros(const Call& call, const std::vector<Tensor>& tangents, size_t i) {
  return tangents[i].defined() ? tangents[i]
                               : call.tensors[i].new_zeros({}).expand_symint(call.shapes[i]);
}

Selection selection_of(const Call& call) {
  return static_cast<Selection>(call.options[0].toInt());
}

// For each operand but the first, where the pick among the earlier ones holds against it.
std::vector<Tensor> outcomes(const Call& call) {
  const Selection selection = selection_of(call);
  const Tensor a = call.tensors[0].detach();
  std::vector<Tensor> held{holds(step_of(selection, 1), a, call.tensors[1])};
  if (selection == Selection::kClamp) {
    const Tensor raised = call_maximum(a, call.tensors[1].detach());
    held.push_back(holds(Selection::kMinimum, raised, call.tensors[2]));
  }
  return held;
}

std::vector<Tensor> selection_backward(const Call& call,
                                       const Tensor& grad,
                                       const std::vector<bool>& wanted) {
  const Selection selection = selection_of(call);
  std::vector<Tensor> split = split_by_pick(selection, call.tensors, grad, wanted);
  const auto by_kernel = [&](size_t i) {
    return split.empty() ? pass_to_pick(selection, i, call.tensors, grad) : std::move(split[i]);
  };
  std::vector<Tensor> held;
  return gradients(call, grad, wanted, by_kernel, [&](size_t i) {
    held = held.empty() ? outcomes(call) : held;
    const Tensor loses = i == 0 ? held[0].bitwise_not() : held[i - 1];
    return i < 2 && held.size() == 2 ? loses.bitwise_or(held[1].bitwise_not()) : loses;
  });
}

Tensor selection_forward(const Call& call, const std::vector<Tensor>& tangents) {
  const std::vector<Tensor> held = outcomes(call);
  Tensor result = tangent_or_zeros(call, tangents, 0);
  for (size_t i = 1; i < tangents.size(); ++i) {
    result = call_switch(held[i - 1], {tangent_or_zeros(call, tangents, i), result});
  }
  return result;
}

std::vector<Tensor> switch_backward(const Call& call,
                                    const Tensor& grad,
                                    const std::vector<bool>& wanted) {
  const Tensor& label = call.tensors[0];
  const auto count = std::ssize(wanted);
  // Among more values, reading the label for each costs more than making bytes of it first.
  constexpr int64_t kMaxValues = 4;
  const auto by_kernel = [&](size_t i) {
    return count - 1 <= kMaxValues ? pass_to_choice(label, count - 1, i - 1, grad) : Tensor();
  };
  const at::TensorOptions options = label.options().dtype(count <= 256 ? at::kByte : at::kInt);
  Tensor picks;
  return gradients(call, grad, wanted, by_kernel, [&](size_t i) {
    picks = picks.defined() ? picks : call_switch(label, at::arange(1, count, options).unbind());
    // Unlike torch's comparisons, its xor is vectorised.
    return picks.bitwise_xor(static_cast<int64_t>(i));
  });
}

Tensor switch_forward(const Call& call, const std::vector<Tensor>& tangents) {
  std::vector<Tensor> values;
  for (size_t i = 1; i < tangents.size(); ++i) {
    values.push_back(tangent_or_zeros(call, tangents, i));
  }
  return call_switch(call.tensors[0], values);
}

}  // namespace

constinit const Formula kSelectionFormula =
    of_first_output<selection_backward, selection_forward>();
constinit const Formula kSwitchFormula = of_first_output<switch_backward, switch_forward>(is_label);

}  // namespace evox_ops::ops
