// switch for scripts, in which a list of numbers has a type of its own.

#include <ATen/ops/scalar_tensor.h>

#include <string>
#include <utility>
#include <vector>

#include "ops/base/registration.h"

namespace evox_ops::ops {
namespace {

// As 0-d tensors of the dtype that Python's numbers give.
std::vector<Tensor> promote_numbers(c10::ArrayRef<c10::IValue> numbers) {
  static const auto kPromote =
      find_operator<std::vector<Tensor>(at::TensorList, at::IntArrayRef)>("_promote");
  std::vector<Tensor> tensors;
  for (const c10::IValue& item : numbers) {
    const at::Scalar number = item.toScalar();
    tensors.push_back(at::scalar_tensor(number, number.type()));
  }
  return tensors.empty() ? tensors : kPromote.call(tensors, at::DimVector(tensors.size(), -1));
}

void respell_switch(const c10::OperatorHandle& /*op*/, Stack* stack) {
  static const auto kOfList = find_overload("switch", "");
  static const auto kOfStack = find_overload("switch", "stacked");
  c10::IValue& values = stack->back();
  if (values.isList() && !values.isTensorList()) {
    values = promote_numbers(values.toListRef());
  }
  (values.isList() ? kOfList : kOfStack).callBoxed(stack);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  for (const auto& [name, type] : {std::pair("tensors", "Tensor[]"),
                                   {"stacked", "Tensor"},
                                   {"ints", "int[]"},
                                   {"floats", "float[]"}}) {
    Operator(library,
             c10::str("_spelled_switch.", name, "(Tensor label, ", type, " values) -> Tensor"))
        .composite(Boxed<respell_switch>{})
        .batched_by_composite();
  }
}

}  // namespace evox_ops::ops
