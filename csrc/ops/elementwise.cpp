// clamp, clip, maximum, minimum and switch. The kernels are boxed, so that one serves every mix of
// tensors and numbers.

#include <ATen/native/TypeProperties.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "ops/checks.h"
#include "ops/promotion.h"
#include "ops/registration.h"
#include "ops/tensors.h"

namespace evox_ops::ops {
namespace {

using c10::IValue;
using Operands = c10::ArrayRef<IValue>;

// Checks operands one by one, and finds the shape, dtype and device of their result.
class Result {
 public:
  explicit Result(Name op) : op_(op), device_(op) {}

  // For a tensor that has no say in the dtype.
  void add_shape(Argument argument, const Tensor& tensor, Complex complex = Complex::kRefused) {
    check_tensor(op_, argument, tensor, complex);
    device_.add(argument, tensor);
    broadcast_with(op_, argument, tensor.sym_sizes(), shape_);
  }

  void add(Argument argument, const IValue& operand, Complex complex = Complex::kRefused) {
    if (operand.isTensor()) {
      add_shape(argument, operand.toTensor(), complex);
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
  Dims sizes() const {
    return C10_AS_INTARRAYREF_SLOW(shape_).vec();
  }

  // The output's dims are ordered in memory like those of the first input that orders them.
  Tensor allocate_like(const std::vector<Input>& inputs) const {
    const Dims sizes = this->sizes();
    const auto is_outside = [&](size_t a, size_t b) {
      for (const Input& input : inputs) {
        if (input.strides[a] != 0 && input.strides[b] != 0 &&
            input.strides[a] != input.strides[b]) {
          return input.strides[a] > input.strides[b] ? 1 : -1;
        }
      }
      return 0;
    };
    // An insertion sort, innermost first, which steps over pairs that no input orders.
    at::DimVector order(sizes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    for (size_t next = 1; next < order.size(); ++next) {
      for (size_t moving = next, other = next; other-- > 0;) {
        const int comparison = is_outside(order[other], order[moving]);
        if (comparison < 0) {
          break;
        }
        if (comparison > 0) {
          std::swap(order[other], order[moving]);
          moving = other;
        }
      }
    }
    check_fits_memory(op_, shape_, dtype());
    at::DimVector strides(sizes.size());
    int64_t step = 1;
    for (const int64_t dim : order) {
      strides[dim] = step;
      step *= std::max<int64_t>(sizes[dim], 1);
    }
    return allocate(op_, sizes, options(), strides);
  }

 private:
  Name op_;
  CommonDevice device_;
  at::SymDimVector shape_;
  at::native::ResultTypeState promotion_;
};

// `a >= b` alone would drop a NaN in `a`; torch.maximum would split a tie's gradient.
Tensor composite_maximum(const Tensor& a, const Tensor& b) {
  return at::where(a.ge(b).bitwise_or(a.isnan()), a, b);
}

Tensor composite_minimum(const Tensor& a, const Tensor& b) {
  return at::where(a.le(b).bitwise_or(a.isnan()), a, b);
}

Tensor select_by_composite(Name /*op*/,
                           Selection selection,
                           Operands operands,
                           const Result& result) {
  const auto operand = [&](size_t i) { return to_tensor(operands[i], result.options()); };
  if (selection == Selection::kMinimum) {
    return composite_minimum(operand(0), operand(1));
  }
  const Tensor raised = composite_maximum(operand(0), operand(1));
  return selection == Selection::kClamp ? composite_minimum(raised, operand(2)) : raised;
}

Tensor select_by_kernel(Name op, Selection selection, Operands operands, const Result& result) {
  const Dims sizes = result.sizes();
  std::array<Tensor, 3> temporaries;
  std::vector<Input> inputs;
  inputs.reserve(operands.size());
  for (const IValue& operand : operands) {
    inputs.push_back(
        to_input(operand, result.dtype(), sizes.size(), temporaries.at(inputs.size())));
  }
  Tensor out = result.allocate_like(inputs);
  if (out.numel() > 0) {
    DeviceBackend(op, out.device())->select(selection, sizes, inputs, as_output(out));
  }
  return out;
}

template <Selection kSelection, auto kImplementation>
void select(const c10::OperatorHandle& op, Stack* stack) {
  const auto& arguments = op.schema().arguments();
  const Operands operands = torch::jit::last(*stack, arguments.size());
  Result result(short_name(op));
  for (size_t i = 0; i < operands.size(); ++i) {
    result.add({arguments[i].name()}, operands[i]);
  }
  Tensor out = kImplementation(short_name(op), kSelection, operands, result);
  torch::jit::drop(*stack, operands.size());
  stack->emplace_back(std::move(out));
}

template <auto kImplementation>
Tensor clip(const Tensor& a) {
  Result result("clip");
  result.add({"a"}, a);
  return kImplementation("clip", Selection::kClamp, {a, 0, 1}, result);
}

Result check_switch(const Tensor& label, at::TensorList values) {
  EVOX_CHECK(ValueError, !values.empty(), "switch", "values is empty, expected at least one value");
  Result result("switch");
  result.add_shape({"label"}, label);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    result.add({"values", i}, values[i], Complex::kAllowed);
  }
  return result;
}

// ceil(label) <= i exactly when label <= i, and a NaN passes no such test.
Tensor switch_by_composite(const Tensor& label, at::TensorList values) {
  const at::ScalarType dtype = check_switch(label, values).dtype();
  // A narrow label's dtype cannot hold every i.
  const Tensor wide = label.element_size() >= 4 ? label : label.to(at::kFloat);
  Tensor out = saturate(values.back(), dtype);
  for (int64_t i = std::max<int64_t>(std::ssize(values) - 2, 0); i >= 0; --i) {
    out = at::where(wide.le(i), saturate(values[i], dtype), out);
  }
  return out;
}

Tensor switch_by_kernel(const Tensor& label, at::TensorList values) {
  const Result result = check_switch(label, values);
  const Dims sizes = result.sizes();
  std::vector<Tensor> temporaries(values.size() + 1);
  std::vector<Input> inputs;
  inputs.reserve(temporaries.size());
  inputs.push_back(to_input(label, label.scalar_type(), sizes.size(), temporaries.back()));
  for (size_t i = 0; i < values.size(); ++i) {
    temporaries[i] = saturate(values[i], result.dtype());
    inputs.push_back(to_input(temporaries[i], result.dtype(), sizes.size(), temporaries[i]));
  }
  Tensor out = result.allocate_like(inputs);
  if (out.numel() > 0) {
    const Input label_input = inputs.front();
    inputs.erase(inputs.begin());
    DeviceBackend("switch", out.device())->choose(sizes, label_input, inputs, as_output(out));
  }
  return out;
}

// Defines `name`, `name_float` and `name_int` for each mix of tensors and numbers. They differ only
// in which mix is the default overload.
template <Selection kSelection>
void define_selection(torch::Library& library, const std::string& name) {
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
      Operator(library, c10::str(name, suffix, is_default ? "" : overload.name, "(Tensor a, ",
                                 overload.arguments, ") -> Tensor"))
          .composite(Boxed<select<kSelection, select_by_composite>>{})
          .kernel(Boxed<select<kSelection, select_by_kernel>>{});
    }
  }
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  define_selection<Selection::kClamp>(library, "clamp");
  define_selection<Selection::kMaximum>(library, "maximum");
  define_selection<Selection::kMinimum>(library, "minimum");
  Operator(library, "clip(Tensor a) -> Tensor")
      .composite(TORCH_FN(clip<select_by_composite>))
      .kernel(TORCH_FN(clip<select_by_kernel>));
  Operator(library, "switch(Tensor label, Tensor[] values) -> Tensor")
      .composite(TORCH_FN(switch_by_composite))
      .kernel(TORCH_FN(switch_by_kernel));
}

}  // namespace evox_ops::ops
