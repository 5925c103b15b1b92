// clamp, clip, maximum, minimum and switch. The kernels are boxed, so that one serves every mix of
// tensors and numbers.

#include "ops/elementwise/elementwise.h"

#include <ATen/native/TypeProperties.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "ops/base/checks.h"
#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/elementwise/look_up.h"

namespace evox_ops::ops {
namespace {

using c10::IValue;

// Checks operands one by one, and finds the shape, dtype and device of their result.
class Result {
 public:
  explicit Result(Name op) : op_(op), device_(op) {}

  // For a tensor that has no say in the dtype.
  void add_shape(Argument argument, const Tensor& tensor, Also also = Also::kNone) {
    check_tensor(op_, argument, tensor, also);
    device_.add(argument, tensor);
    broadcast_with(op_, argument, tensor.sym_sizes(), shape_);
  }

  void add(Argument argument, const IValue& operand, Also also = Also::kNone) {
    if (operand.isTensor()) {
      add_shape(argument, operand.toTensor(), also);
      promotion_ = at::native::update_result_type_state(operand.toTensor(), promotion_);
    } else {
      const at::Scalar number = operand.toScalar();
      EVOX_CHECK(TypeError, !number.isComplex(), op_, argument,
                 " is a complex number, expected a real one");
      promotion_ = at::native::update_result_type_state(number, promotion_);
    }
  }

  at::ScalarType dtype() const {
    return at::native::result_type(promotion_);
  }
  at::TensorOptions options() const {
    return at::TensorOptions(dtype()).device(device_.get());
  }
  c10::SymIntArrayRef shape() const {
    return shape_;
  }
  Dims sizes() const {
    return Dims(C10_AS_INTARRAYREF_SLOW(shape_));
  }

  // A condition for torch.where. Each `where` of a chain that is smaller than the result would sum
  // and round the gradient on its own, which 16 bits cannot afford.
  Tensor as_condition(const Tensor& mask) const {
    return at::isReducedFloatingType(dtype()) ? on_device(mask, device_.get()).expand_symint(shape_)
                                              : as_branch(mask);
  }

  // torch.where would copy a CPU scalar to the device. A compiler passes it by value.
  Tensor as_branch(const Tensor& tensor) const {
    return is_plain_cpu(tensor) ? on_device(tensor, device_.get()) : tensor;
  }

  Tensor allocate_like(Inputs inputs) const {
    return ops::allocate_like(op_, C10_AS_INTARRAYREF_SLOW(shape_), options(), inputs);
  }

 private:
  Name op_;
  CommonDevice device_;
  at::SymDimVector shape_;
  at::native::ResultTypeState promotion_;
};

// The operands of clamp, maximum, minimum or clip, from the top of the stack.
class SelectionCall {
 public:
  SelectionCall(const c10::OperatorHandle& op, Stack* stack)
      : op_(&op),
        stack_(stack),
        arguments_(torch::jit::last(*stack, op.schema().arguments().size())) {
    if (is_clip()) {
      clipping_ = {arguments_[0], 0, 1};
    }
  }

  Operands operands() const {
    return is_clip() ? Operands(clipping_) : arguments_;
  }

  Result check() const {
    Result result(short_name(*op_));
    for (size_t i = 0; i < arguments_.size(); ++i) {
      result.add({op_->schema().arguments()[i].name()}, arguments_[i]);
    }
    return result;
  }

  std::vector<Tensor> promoted(at::TensorOptions options) const {
    std::vector<Tensor> tensors;
    for (const IValue& operand : operands()) {
      tensors.push_back(to_tensor(operand, options));
    }
    return tensors;
  }

  void finish(Tensor out) const {
    torch::jit::drop(*stack_, arguments_.size());
    stack_->emplace_back(std::move(out));
  }

 private:
  bool is_clip() const {
    return arguments_.size() == 1;
  }

  const c10::OperatorHandle* op_;
  Stack* stack_;
  Operands arguments_;
  std::vector<IValue> clipping_;
};

// Inductor vectorises `!=` on the CPU, but not isnan.
Tensor or_is_nan(const Tensor& mask, const Tensor& x) {
  return x.is_floating_point() ? mask.bitwise_or(x.ne(x)) : mask;
}

bool is_known_number(const IValue& operand) {
  return operand.isInt() || (operand.isDouble() && !std::isnan(operand.toDouble()));
}

template <Selection kSelection>
void select_by_composite(const c10::OperatorHandle& op, Stack* stack) {
  const SelectionCall call(op, stack);
  const Result result = call.check();
  const std::vector<Tensor> operands = call.promoted(result.options());
  Tensor out = result.as_branch(operands[0]);
  const bool is_strided = out.dim() > 0 && out.sym_stride(-1).maybe_as_int() != 1;
  for (size_t next = 1; next < operands.size(); ++next) {
    const Tensor& other = operands[next];
    const bool is_maximum = step_of(kSelection, next) == Selection::kMaximum;
    // A NaN in `out` loses no comparison, so only one in `other` needs a second.
    out = is_known_number(call.operands()[next])
              ? at::where(result.as_condition(is_maximum ? out.lt(other) : out.gt(other)),
                          result.as_branch(other), out)
              : where_or_nan(result.as_condition(is_maximum ? out.ge(other) : out.le(other)), out,
                             out, result.as_branch(other), is_strided);
  }
  call.finish(std::move(out));
}

[[gnu::noinline]] Tensor select_in_general(Name op,
                                           Selection selection,
                                           const SelectionCall& call) {
  const Result result = call.check();
  const Dims sizes = result.sizes();
  std::array<Tensor, 3> temporaries;
  std::vector<Input> inputs;
  inputs.reserve(temporaries.size());
  for (const IValue& operand : call.operands()) {
    inputs.push_back(
        to_input(operand, result.dtype(), sizes.size(), temporaries.at(inputs.size())));
  }
  Tensor out = result.allocate_like(inputs);
  if (out.numel() > 0) {
    OnDevice<ElementwiseKernels>(op, out.device())
        ->select(selection, sizes, inputs, as_output(out));
  }
  return out;
}

template <Selection kSelection>
void select_by_kernel(const c10::OperatorHandle& op, Stack* stack) {
  const SelectionCall call(op, stack);
  Tensor out = select_if_rows(kSelection, call.operands());
  call.finish(out.defined() ? std::move(out) : select_in_general(short_name(op), kSelection, call));
}

template <Selection kSelection>
void select_with_formula(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const SelectionCall selection(op, stack);
  Call call{
      selection.promoted(selection.check().options()), {static_cast<int64_t>(kSelection)}, {}};
  call_with_formula(kSelectionFormula, std::move(call), op, keys, stack);
}

template <Selection kSelection>
void define_selection(torch::Library& library, const std::string& schema) {
  Operator(library, schema)
      .composite(Boxed<select_by_composite<kSelection>>{})
      .template kernel<select_with_formula<kSelection>>(Boxed<select_by_kernel<kSelection>>{});
}

Result check_switch(const Tensor& label, at::TensorList values) {
  EVOX_CHECK(ValueError, !values.empty(), "switch", "values is empty, expected at least one value");
  Result result("switch");
  result.add_shape({"label"}, label);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    result.add({"values", i}, values[i], Also::kComplex);
  }
  return result;
}

// ceil(label) <= i exactly when label <= i, and a NaN passes no such test.
Tensor switch_by_composite(const Tensor& label, at::TensorList values) {
  const Result result = check_switch(label, values);
  const at::ScalarType dtype = result.dtype();
  if (const auto small = find_small_values(values, result.shape())) {
    return look_up_in_list(label, values, *small, result.shape(), result.options());
  }
  const auto value = [&](int64_t i) {
    return result.as_branch(saturate(with_plain_bools(values[i]), dtype));
  };
  const bool is_bool = label.scalar_type() == at::kBool;
  // A narrow label's dtype cannot hold every i.
  const Tensor wide = is_bool || label.element_size() >= 4 ? label : label.to(at::kFloat);
  Tensor out = value(std::ssize(values) - 1);
  for (int64_t i = std::max<int64_t>(std::ssize(values) - 2, 0); i >= 0; --i) {
    // A bool serves only as a condition, where any byte but 0 is true.
    out = is_bool && i == 0
              ? at::where(result.as_condition(label), out, value(i))
              : at::where(result.as_condition(is_bool ? label.new_ones({}) : wide.le(i)), value(i),
                          out);
  }
  return out;
}

Tensor switch_by_kernel(const Tensor& label, at::TensorList values) {
  const Result result = check_switch(label, values);
  const Dims sizes = result.sizes();
  SmallVector<Tensor> temporaries(values.size() + 1);
  std::vector<Input> inputs;
  inputs.reserve(temporaries.size());
  inputs.push_back(to_input(label, label.scalar_type(), sizes.size(), temporaries[values.size()]));
  for (size_t i = 0; i < values.size(); ++i) {
    temporaries[i] = saturate(values[i], result.dtype());
    inputs.push_back(to_input(temporaries[i], result.dtype(), sizes.size(), temporaries[i]));
  }
  Tensor out = result.allocate_like(inputs);
  if (out.numel() > 0) {
    OnDevice<ElementwiseKernels>("switch", out.device())
        ->choose(sizes, inputs[0], Inputs(inputs).subspan(1), as_output(out));
  }
  return out;
}

void switch_with_formula(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const Operands arguments = torch::jit::last(*stack, 2);
  const std::vector<Tensor> values = arguments[1].toTensorVector();
  const Tensor label = arguments[0].toTensor();
  const Result result = check_switch(label, values);
  if (const auto small = find_small_values(values, result.shape())) {
    torch::jit::drop(*stack, arguments.size());
    stack->emplace_back(look_up_in_list(label, values, *small, result.shape(), result.options()));
    return;
  }
  Call call{{label.detach()}, {}, {}};
  for (const Tensor& value : values) {
    call.tensors.push_back(saturate(value, result.dtype()));
  }
  call_with_formula(kSwitchFormula, std::move(call), op, keys, stack);
}

// Refuses what `switch` would for the slices along dim 0.
Result check_look_up(const Tensor& label, const Tensor& values) {
  check_tensor("switch", {"label"}, label);
  check_stack("switch", "values", values, Also::kComplex);
  return check_switch(label, values.select(0, 0));
}

// The slices of a 1-d CPU tensor mix with a label on any device, so the stack may have to move.
template <auto kLookUp>
Tensor look_up(const Tensor& label, const Tensor& values) {
  const Result result = check_look_up(label, values);
  return kLookUp(label, values.to(result.options().device()), result.shape());
}

void look_up_with_formula(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  Call call = call_on_stack(op, *stack);
  const at::Device device = check_look_up(call.tensors[0], call.tensors[1]).options().device();
  call.tensors = {call.tensors[0].detach(), call.tensors[1].to(device)};
  call_with_formula(kLookUpFormula, std::move(call), op, keys, stack);
}

Tensor switch_in_stack(const Tensor& label, const Tensor& values) {
  check_stack("switch", "values", values, Also::kComplex);
  return values.sym_size(0) > kMaxUnstackedValues ? call_look_up(label, values)
                                                  : call_switch(label, values.unbind());
}

// Defines `name`, `name_float` and `name_int` for each mix of tensors and numbers. They differ only
// in which mix is the default overload.
template <Selection kSelection>
void define_family(torch::Library& library, const std::string& name) {
  struct Overload {
    std::string name;
    const char* arguments;
  };
  const std::vector<Overload> overloads =
      kSelection == Selection::kClamp
          ? std::vector<Overload>{{".Tensor", "Tensor lb, Tensor ub"},
                                  {".Tensor_Scalar", "Tensor lb, Scalar ub"},
                                  {".Scalar_Tensor", "Scalar lb, Tensor ub"},
                                  {".Scalar", "Scalar lb, Scalar ub"}}
          : std::vector<Overload>{{".Tensor", "Tensor b"}, {".Scalar", "Scalar b"}};
  for (const std::string suffix : {"", "_float", "_int"}) {
    for (const Overload& overload : overloads) {
      const bool is_default = overload.name == (suffix.empty() ? ".Tensor" : ".Scalar");
      define_selection<kSelection>(
          library, c10::str(name, suffix, is_default ? "" : overload.name, "(Tensor a, ",
                            overload.arguments, ") -> Tensor"));
    }
  }
}

// With one bound it is a maximum or a minimum, and with none the maximum of `a` and itself.
void clamp_with_open_bounds(const c10::OperatorHandle& op, Stack* stack) {
  static const std::array kOnTensors{find_overload("maximum", ""), find_overload("minimum", ""),
                                     find_overload("clamp", "")};
  static const std::array kOnNumbers{find_overload("maximum", "Scalar"),
                                     find_overload("minimum", "Scalar"),
                                     find_overload("clamp", "Scalar")};
  const auto first = stack->end() - 3;
  Result result(short_name(op));
  result.add({"a"}, first[0]);
  size_t bounds = 0;
  for (const int bound : {1, 2}) {
    if (!first[bound].isNone()) {
      result.add({bound == 1 ? "lb" : "ub"}, first[bound]);
      bounds += bound;
    }
  }
  stack->erase(std::remove_if(first + 1, stack->end(), std::mem_fn(&IValue::isNone)), stack->end());
  if (bounds == 0) {
    stack->push_back(stack->back());
  }
  (stack->back().isTensor() ? kOnTensors : kOnNumbers)
      .at(bounds == 0 ? 0 : bounds - 1)
      .callBoxed(stack);
}

// After the other overloads, which TorchScript then prefers.
void define_open_clamps(torch::Library& library) {
  for (const char* name : {"clamp", "clamp_float", "clamp_int"}) {
    for (const char* type : {"Tensor", "Scalar"}) {
      Operator(library, c10::str(name, ".optional_", type, "(Tensor a, ", type, "? lb, ", type,
                                 "? ub) -> Tensor"))
          .composite(Boxed<clamp_with_open_bounds>{})
          .batched_by_composite();
    }
  }
}

}  // namespace

// `a >= b` alone would drop a NaN in `a`; torch.maximum would split a tie's gradient.
Tensor holds(Selection selection, const Tensor& a, const Tensor& b) {
  return or_is_nan(selection == Selection::kMaximum ? a.ge(b) : a.le(b), a);
}

// One selection compiles to the fastest loop. But Inductor joins the masks of float64 lane by lane,
// and in the scalar loop of a strided operand by a branch.
Tensor where_or_nan(
    const Tensor& mask, const Tensor& x, const Tensor& a, const Tensor& b, bool is_strided) {
  if (x.scalar_type() == at::kDouble || (is_strided && x.is_floating_point())) {
    return at::where(x.ne(x), a, at::where(mask, a, b));
  }
  return at::where(or_is_nan(mask, x), a, b);
}

Tensor call_switch(const Tensor& label, at::TensorList values) {
  static const auto kSwitch = find_operator<Tensor(const Tensor&, at::TensorList)>("switch");
  return kSwitch.call(label, values);
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  define_family<Selection::kClamp>(library, "clamp");
  define_open_clamps(library);
  define_family<Selection::kMaximum>(library, "maximum");
  define_family<Selection::kMinimum>(library, "minimum");
  define_selection<Selection::kClamp>(library, "clip(Tensor a) -> Tensor");
  Operator(library, "switch(Tensor label, Tensor[] values) -> Tensor")
      .composite(TORCH_FN(switch_by_composite))
      .kernel<switch_with_formula>(TORCH_FN(switch_by_kernel))
      .legacy_batched_by_composite();
  Operator(library, "switch.stacked(Tensor label, Tensor values) -> Tensor")
      .composite(TORCH_FN(switch_in_stack))
      .batched_by_composite()
      .legacy_batched_by_composite();
  Operator(library, "_look_up(Tensor label, Tensor values) -> Tensor")
      .composite(TORCH_FN(look_up<look_up_by_composite>))
      .kernel<look_up_with_formula>(TORCH_FN(look_up<look_up_in_eager>))
      .legacy_batched_by_composite();
}

}  // namespace evox_ops::ops
