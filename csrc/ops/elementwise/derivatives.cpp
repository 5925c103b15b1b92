// The eager derivatives of clamp, maximum, minimum and switch, which pass on those of the operand
// that was picked. They are written with `switch`, since torch.where takes ten times as long on
// the CPU when its condition is unpredictable.

#include <ATen/ExpandUtils.h>
#include <ATen/ops/arange.h>

#include <vector>

#include "ops/base/tensors.h"
#include "ops/elementwise/elementwise.h"

namespace evox_ops::ops {
namespace {

Tensor call_maximum(const Tensor& a, const Tensor& b) {
  static const auto kMaximum = find_operator<Tensor(const Tensor&, const Tensor&)>("maximum");
  return kMaximum.call(a, b);
}

// The gradients of the call's tensors. `passed_over(i)` is 0 where tensor i was picked, and
// positive elsewhere. Autograd would sum those of broadcast tensors only once it held them all.
template <class PassedOver>
std::vector<Tensor> gradients(const Call& call,
                              const Tensor& grad,
                              const std::vector<bool>& wanted,
                              const PassedOver& passed_over) {
  const Tensor zero = grad.new_zeros({});
  std::vector<Tensor> results(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) {
      results[i] = at::sum_to(call_switch(passed_over(i), {grad, zero}), call.shapes[i]);
    }
  }
  return results;
}

Tensor tangent_or_zeros(const Call& call, const std::vector<Tensor>& tangents, size_t i) {
  return tangents[i].defined() ? tangents[i]
                               : call.tensors[i].new_zeros({}).expand_symint(call.shapes[i]);
}

// `holds`, without the search for NaN where a sum rules it out for less.
Tensor holds_against(Selection selection, const Tensor& a, const Tensor& b) {
  constexpr int64_t kMinElements = 8192;
  if (a.is_floating_point() && is_plain_cpu(a) && a.numel() >= kMinElements &&
      is_known_free_of_nan(a)) {
    return selection == Selection::kMaximum ? a.ge(b) : a.le(b);
  }
  return holds(selection, a, b);
}

// For each operand but the first, where the pick among the earlier ones holds against it.
std::vector<Tensor> outcomes(const Call& call) {
  const auto selection = static_cast<Selection>(call.options[0].toInt());
  const Tensor a = call.tensors[0].detach();
  std::vector<Tensor> held{holds_against(step_of(selection, 1), a, call.tensors[1])};
  if (selection == Selection::kClamp) {
    const Tensor raised = call_maximum(a, call.tensors[1].detach());
    held.push_back(holds_against(Selection::kMinimum, raised, call.tensors[2]));
  }
  return held;
}

std::vector<Tensor> selection_backward(const Call& call,
                                       const Tensor& grad,
                                       const std::vector<bool>& wanted) {
  const std::vector<Tensor> held = outcomes(call);
  return gradients(call, grad, wanted, [&](size_t i) {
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
  const at::TensorOptions options = label.options().dtype(count <= 256 ? at::kByte : at::kInt);
  const Tensor picks = call_switch(label, at::arange(1, count, options).unbind());
  // Unlike torch's comparisons, its xor is vectorised.
  return gradients(call, grad, wanted,
                   [&](size_t i) { return picks.bitwise_xor(static_cast<int64_t>(i)); });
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
