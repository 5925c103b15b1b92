// The only file that uses autograd's internals, which change between torch versions.

#include "ops/base/formula.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace evox_ops::ops {
namespace {

using torch::autograd::Node;
using torch::autograd::variable_list;
namespace compiled = torch::dynamo::autograd;

// Torch holds nodes by shared_ptr up to 2.12, and by intrusive_ptr from 2.13.
template <class T, class... Arguments>
auto make_node(Arguments&&... arguments) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, T>) {
    return c10::make_intrusive<T>(std::forward<Arguments>(arguments)...);
  } else {
    return std::shared_ptr<T>(new T(std::forward<Arguments>(arguments)...),
                              [](T* node) { deleteNode(node); });
  }
}

class FormulaNode : public Node {
 public:
  FormulaNode(const Formula& formula, Name op, Call call)
      : Node(torch::autograd::collect_next_edges(call.tensors)),
        formula_(&formula),
        op_(op),
        call_(std::move(call)) {
    saved_ = save(std::exchange(call_.tensors, {}), formula.reads_tensor, /*are_outputs=*/false);
  }

  // An output is saved only once this node is its history, or it would keep the node alive.
  void save_outputs(const std::vector<Tensor>& outputs) {
    saved_outputs_ = save(outputs, formula_->reads_output, /*are_outputs=*/true);
  }

  std::string name() const override {
    return "evox_ops_" + op_ + "_backward";
  }

  variable_list apply(variable_list&& grads) override {
    const std::scoped_lock lock(mutex_);
    if (are_undefined(grads)) {
      return variable_list(num_outputs());
    }
    Call call = call_;
    call.tensors = unpack(saved_);
    call.outputs = unpack(saved_outputs_);
    return formula_->backward(call, grads, wanted());
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (Saved* list : {&saved_, &saved_outputs_}) {
      for (auto& tensor : *list) {
        tensor.reset_data();
      }
    }
  }

  // Compiled autograd specialises on everything but the tensors.
  void compiled_args(compiled::CompiledNodeArgs& arguments) const override {
    arguments.collect(op_);
    arguments.collect(saved_, /*is_output=*/false);
    arguments.collect(saved_outputs_, /*is_output=*/true);
    for (const at::SymDimVector& shape : call_.shapes) {
      arguments.collect(C10_AS_INTARRAYREF_SLOW(shape));
    }
    for (const c10::IValue& option : call_.options) {
      arguments.collect(option, /*nested=*/true);
    }
  }

  variable_list apply_with_saved(const variable_list& grads,
                                 compiled::SwapSavedVariables& swap) override {
    swap.before(saved_);
    swap.before(saved_outputs_);
    const std::vector<at::TypePtr> types(saved_.size() + saved_outputs_.size(),
                                         at::OptionalType::ofTensor());
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function =
        compiler->bind_function(swap.get_py_compiler(), name(), backward_function(), types,
                                /*is_custom_function=*/true, /*is_traceable=*/true);
    using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
    variable_list results = compiler->call_function(
        swap.get_py_compiler(), "apply_functional", function, grads, unpack(),
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    swap.after(saved_);
    swap.after(saved_outputs_);
    return results;
  }

 private:
  using Saved = std::vector<torch::autograd::SavedVariable>;

  Saved save(const std::vector<Tensor>& tensors, Reads reads, bool are_outputs) const {
    Saved saved;
    saved.reserve(tensors.size());
    for (const Tensor& tensor : tensors) {
      saved.emplace_back(reads(call_, saved.size()) ? tensor : Tensor(), are_outputs);
    }
    return saved;
  }

  static bool are_undefined(const variable_list& grads) {
    return std::none_of(grads.begin(), grads.end(), std::mem_fn(&Tensor::defined));
  }

  std::vector<Tensor> unpack(const Saved& list) {
    std::vector<Tensor> tensors;
    tensors.reserve(list.size());
    for (const auto& saved : list) {
      tensors.push_back(saved.unpack(getptr()));
    }
    return tensors;
  }

  // The tensors, and then the outputs.
  std::vector<c10::IValue> unpack() {
    std::vector<c10::IValue> tensors;
    for (const Saved* list : {&saved_, &saved_outputs_}) {
      for (Tensor& tensor : unpack(*list)) {
        tensors.push_back(tensor.defined() ? c10::IValue(std::move(tensor)) : c10::IValue());
      }
    }
    return tensors;
  }

  std::vector<bool> wanted() const {
    std::vector<bool> wanted(num_outputs());
    for (size_t i = 0; i < wanted.size(); ++i) {
      wanted[i] = task_should_compute_output(i);
    }
    return wanted;
  }

  // It does not refer to the node, which a compiled graph outlives.
  torch::autograd::functional_apply_t backward_function() const {
    return [formula = formula_, base = call_, wanted = wanted()](
               const variable_list& grads, const std::vector<c10::IValue>& tensors) {
      if (are_undefined(grads)) {
        return variable_list(wanted.size());
      }
      Call call = base;
      for (const c10::IValue& tensor : tensors) {
        auto& list = call.tensors.size() < wanted.size() ? call.tensors : call.outputs;
        list.push_back(tensor.isTensor() ? tensor.toTensor() : Tensor());
      }
      return formula->backward(call, grads, wanted);
    };
  }

  const Formula* formula_;
  std::string op_;
  Call call_;
  Saved saved_;
  Saved saved_outputs_;
};

bool is_differentiable(const Tensor& tensor) {
  return tensor.is_floating_point() || tensor.is_complex();
}

void set_history(const Formula& formula, Name op, Call call) {
  const std::vector<Tensor> outputs = std::exchange(call.outputs, {});
  const auto node = make_node<FormulaNode>(formula, op, std::move(call));
  for (const Tensor& output : outputs) {
    if (is_differentiable(output)) {
      torch::autograd::set_history(output, node);
    } else {
      node->add_input_metadata(Node::undefined_input());
    }
  }
  node->save_outputs(outputs);
}

void set_tangents(const Formula& formula, Call call) {
  std::vector<Tensor> tangents;
  tangents.reserve(call.tensors.size());
  for (Tensor& tensor : call.tensors) {
    tangents.push_back(tensor._fw_grad(/*level=*/0));
    if (tangents.back().defined()) {
      tensor = tensor._fw_primal(/*level=*/0);
    }
  }
  tangents = formula.forward(call, tangents);
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (tangents[i].defined()) {
      call.outputs[i]._set_fw_grad(tangents[i], /*level=*/0, /*is_inplace_op=*/false);
    }
  }
}

}  // namespace

Call call_on_stack(const c10::OperatorHandle& op, const Stack& stack) {
  Call call;
  for (const c10::IValue& argument : torch::jit::last(stack, op.schema().arguments().size())) {
    argument.isTensor() ? call.tensors.push_back(argument.toTensor())
                        : call.options.push_back(argument);
  }
  return call;
}

void call_with_formula(const Formula& formula,
                       Call call,
                       const c10::OperatorHandle& op,
                       c10::DispatchKeySet keys,
                       Stack* stack) {
  {
    const at::AutoDispatchBelowADInplaceOrView guard;
    op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
  }
  for (const c10::IValue& output : torch::jit::last(*stack, op.schema().returns().size())) {
    call.outputs.push_back(output.toTensor());
  }
  if (std::none_of(call.outputs.begin(), call.outputs.end(), is_differentiable)) {
    return;
  }
  for (const Tensor& tensor : call.tensors) {
    call.shapes.emplace_back(tensor.sym_sizes());
  }
  const bool has_tangents =
      std::any_of(call.tensors.begin(), call.tensors.end(),
                  [](const Tensor& tensor) { return tensor._fw_grad(/*level=*/0).defined(); });
  std::optional<Call> for_tangents = has_tangents ? std::optional(call) : std::nullopt;
  if (torch::autograd::compute_requires_grad(at::TensorList(call.tensors))) {
    set_history(formula, short_name(op), std::move(call));
  }
  if (for_tangents) {
    set_tangents(formula, std::move(*for_tangents));
  }
}

}  // namespace evox_ops::ops
