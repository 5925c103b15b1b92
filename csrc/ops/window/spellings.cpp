// reduce_window with the Python function's own spellings, for scripts and for entries.
// Graphs cannot hold a list of pairs, so these operators only respell a call and pass it on.

#include <string>
#include <utility>
#include <vector>

#include "ops/base/registration.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {
namespace {

constexpr size_t kPaddingPosition = 5;

void respell_reduce_window(const c10::OperatorHandle& op, Stack* stack) {
  static const auto kNamed = find_overload("reduce_window", "named");
  static const auto kTensorNamed = find_overload("reduce_window", "Tensor_named");
  static const auto kFlat = find_overload("reduce_window", "");
  static const auto kTensorFlat = find_overload("reduce_window", "Tensor");
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  const auto arguments = stack->end() - std::ssize(parameters);
  const bool has_tensor_init = arguments[1].isTensor();
  // A kernel regroups whether or not it is promised that it may, and this place is `fuse`'s.
  stack->back() = true;
  if (arguments[kPaddingPosition].isString()) {
    (has_tensor_init ? kTensorNamed : kNamed).callBoxed(stack);
    return;
  }
  check_tensor(kReduceWindow, {"operand"}, arguments[0].toTensor(), Also::kWideUnsigned);
  const int64_t rank = arguments[0].toTensor().dim();
  arguments[kPaddingPosition] = flatten_pairs(kReduceWindow, arguments[kPaddingPosition], rank);
  // The flat form has an empty list for None.
  for (const int64_t position : {4, 6, 7}) {
    c10::IValue& list = arguments[position];
    EVOX_CHECK(ValueError, list.isNone() || rank == 0 || !list.toListRef().empty(), kReduceWindow,
               parameters[position].name(), " is [], expected ", rank, " numbers, one per dim");
    if (list.isNone()) {
      list = c10::List<int64_t>();
    }
  }
  (has_tensor_init ? kTensorFlat : kFlat).callBoxed(stack);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  // To TorchScript, a list of tuples is no list of lists.
  for (const auto& [name, padding] : {std::pair("named", "str padding=\"VALID\""),
                                      {"lists", "int[][] padding"},
                                      {"tuples", "(int, int)[] padding"}}) {
    for (const std::string init : {"Scalar", "Tensor"}) {
      Operator(library, c10::str("_spelled_reduce_window.", init, "_", name, "(Tensor operand, ",
                                 init, " init_value, str computation, int[] window_dimensions, ",
                                 "int[]? window_strides=None, ", padding,
                                 ", int[]? base_dilation=None, int[]? window_dilation=None, ",
                                 "bool associative=False) -> Tensor"))
          .respelled_by<respell_reduce_window>();
    }
  }
}

}  // namespace evox_ops::ops
