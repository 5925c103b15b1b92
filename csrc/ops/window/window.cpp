// reduce_window with a named computation.

#include "ops/window/window.h"

#include <ATen/ops/scalar_tensor.h>

#include <string>
#include <tuple>

#include "ops/base/names.h"
#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/window/call.h"

namespace evox_ops::ops {
namespace {

constexpr Name kOp = kReduceWindow;

// Returns the computation that does the work, which on bool is always a bitwise one.
Computation check_computation(const Tensor& operand, Computation computation) {
  const Name name = traits_of(computation).name;
  check_tensor(kOp, {"operand"}, operand, Also::kWideUnsigned);
  EVOX_CHECK(TypeError,
             is_selection(computation) || is_bitwise(computation) ||
                 !is_wide_unsigned(operand.scalar_type()),
             kOp, "operand has dtype ", dtype_name(operand.scalar_type()),
             ", expected another for computation '", name,
             "': only maxima, minima, and, or and xor take it");
  const bool is_float = operand.is_floating_point();
  EVOX_CHECK(
      TypeError, traits_of(computation).algebra != (is_float ? Algebra::kBitwise : Algebra::kReal),
      kOp, "operand has dtype ", dtype_name(operand.scalar_type()), ", expected ",
      is_float ? "an integer or bool" : "a floating-point", " dtype for computation '", name, "'");
  if (operand.scalar_type() != at::kBool || is_bitwise(computation)) {
    return computation;
  }
  const bool is_any = computation == Computation::kAdd || computation == Computation::kMax ||
                      computation == Computation::kFMax;
  return is_any ? Computation::kOr : Computation::kAnd;
}

void check_init(const Tensor& operand,
                const Tensor& init,
                c10::SymIntArrayRef out_sizes,
                bool may_be_batched) {
  check_tensor(kOp, {"init_value"}, init,
               is_wide_unsigned(operand.scalar_type()) ? Also::kWideUnsigned : Also::kNone);
  const bool is_prefix = may_be_batched && init.dim() <= operand.dim() &&
                         init.sym_sizes() == out_sizes.slice(0, init.dim());
  EVOX_CHECK(ValueError, init.dim() == 0 || is_prefix, kOp, "init_value has shape ",
             init.sym_sizes(), ", expected a number or a 0-d tensor");
  EVOX_CHECK(Error, is_cpu_scalar(init) || init.device() == operand.device(), kOp,
             "init_value is on device ", init.device(), ", expected ", operand.device(),
             " like operand");
}

// The kernel of _reduce_window, _window_picks and _window_select.
template <bool kHasValues, bool kHasPicks>
auto fold(const Tensor& operand, const Tensor& init, Name name, c10::SymIntArrayRef geometry) {
  const Computation computation = check_computation(operand, parse_computation(name));
  EVOX_CHECK(ValueError, !kHasPicks || (is_selection(computation) && operand.is_floating_point()),
             kOp, "computation is '", name, "' on ", dtype_name(operand.scalar_type()),
             ", expected a selection of floats");
  const WindowShape shape(operand.sym_sizes(), geometry);
  check_init(operand, init, shape.out_sizes(), /*may_be_batched=*/true);
  // The derivatives count on this.
  if (operand.is_floating_point()) {
    check_dtype(kOp, {"init_value"}, init, operand.scalar_type());
  }
  const Tensor values =
      kHasValues ? allocate_result(kOp, shape.out_sizes(), operand.options()) : Tensor();
  const Tensor picks =
      kHasPicks ? allocate_result(kOp, shape.out_sizes(), operand.options().dtype(at::kLong))
                : Tensor();
  if (!operand.is_meta()) {
    Tensor dense_init =
        convert_init(init, parse_computation(name), operand.scalar_type()).contiguous();
    const Input inits = to_input(dense_init, operand.scalar_type(), init.dim(), dense_init);
    run_window_kernel(kOp,
                      {computation, kHasPicks ? WindowResult::kPicks : WindowResult::kValues, inits,
                       init.numel()},
                      operand, shape, values, picks);
  }
  if constexpr (kHasValues && kHasPicks) {
    return std::tuple(values, picks);
  } else {
    return kHasValues ? values : picks;
  }
}

Tensor exp_sums_by_kernel(const Tensor& exponents,
                          const Tensor& weights,
                          const Tensor& shifts,
                          c10::SymIntArrayRef geometry) {
  constexpr Name kExpSums = "_window_exp_sums";
  check_computation(exponents, Computation::kLogAddExp);
  const WindowShape shape(exponents.sym_sizes(), geometry);
  check_like(kExpSums, {"weights"}, weights, {"exponents"}, exponents.sym_sizes(),
             exponents.device());
  check_like(kExpSums, {"shifts"}, shifts, {"the result"}, shape.out_sizes(), exponents.device());
  check_dtype(kExpSums, {"weights"}, weights, exponents.scalar_type());
  check_dtype(kExpSums, {"shifts"}, shifts, exponents.scalar_type());
  return fold_with_weights(kOp, {Computation::kLogAddExp, WindowResult::kExpSums}, exponents,
                           weights, shifts, shape);
}

using FoldSignature = Tensor(const Tensor&, const Tensor&, Name, c10::SymIntArrayRef);

// A selection's ties go by the order of the dims that have a window.
at::DimVector ordered_dims(Computation computation, const WindowShape& shape) {
  at::DimVector dims;
  for (int64_t dim = 0; is_selection(computation) && dim < std::ssize(shape.dims()); ++dim) {
    if (!shape.dims()[dim].is_identity()) {
      dims.push_back(dim);
    }
  }
  return dims;
}

// What may be refused stays as it is, for the kernel to look at.
Tensor init_tensor(const Tensor& operand, const c10::IValue& init, Computation computation) {
  const at::ScalarType dtype = operand.scalar_type();
  Tensor given;
  if (init.isTensor()) {
    check_init(operand, init.toTensor(), {}, /*may_be_batched=*/false);
    given = with_plain_bools(init.toTensor());
  } else if (const at::Scalar number = init.toScalar();
             number.isSymbolic() || dtype == at::kUInt64) {
    given = at::scalar_tensor(number, operand.options().dtype(number.type()));
  } else {
    return to_tensor(convert_init(number, computation, dtype), operand.options());
  }
  return may_refuse_init(given, computation, dtype) ? given
                                                    : convert_init(given, computation, dtype);
}

template <bool kIsComposite>
void reduce_window(const c10::OperatorHandle& /*op*/, Stack* stack) {
  constexpr size_t kArguments = 9;
  const auto arguments = torch::jit::last(*stack, kArguments);
  const Tensor& operand = arguments[0].toTensor();
  const at::ScalarType dtype = operand.scalar_type();
  const Computation named = parse_computation(arguments[2].toStringView());
  const Computation computation = check_computation(operand, named);
  const WindowShape shape(operand.sym_sizes(), arguments.slice(3, 5));
  const bool is_number = !arguments[1].isTensor();
  EVOX_CHECK(TypeError, !is_number || !arguments[1].toScalar().isComplex(), kOp,
             "init_value is a complex number, expected a real one");
  Tensor out;
  if (!kIsComposite && is_number && !is_wide_unsigned(dtype)) {
    out = fold_from_number(operand, convert_init(arguments[1].toScalar(), named, dtype),
                           computation, shape);
  } else if (const Tensor init = init_tensor(operand, arguments[1], named);
             init.scalar_type() != dtype) {
    out = call_reduce_window(operand, init, named, shape);
  } else {
    out = kIsComposite && arguments[8].toBool() && !is_wide_unsigned(dtype) &&
                  should_unroll(operand, init, computation, shape)
              ? unroll(
                    with_plain_bools(operand), init,
                    arguments[1].isTensor() ? std::nullopt : std::optional(arguments[1].toScalar()),
                    computation, shape)
              : call_reduce_window(operand, init, computation, shape);
  }
  torch::jit::drop(*stack, kArguments);
  stack->emplace_back(std::move(out));
}

// A selection that will be differentiated finds its picks along with its values, and keeps them.
void differentiate_fold(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  static const c10::OperatorHandle kSelect = find_overload("_window_select", "");
  const auto arguments = torch::jit::last(*stack, 4);
  const Tensor& operand = arguments[0].toTensor();
  if (c10::GradMode::is_enabled() && operand.defined() && operand.requires_grad() &&
      is_selection(parse_computation(arguments[2].toStringView()))) {
    kSelect.callBoxed(stack);
    stack->pop_back();
  } else {
    differentiate<kReduceWindowFormula>(op, keys, stack);
  }
}

template <bool kHasValues, bool kHasPicks>
Operator define_fold(torch::Library& library, const std::string& name, const char* results) {
  constexpr auto kKernel = &fold<kHasValues, kHasPicks>;
  Operator op(
      library,
      name + "(Tensor operand, Tensor init, str computation, SymInt[] geometry) -> " + results);
  return op.kernel(TORCH_FN(kKernel));
}

}  // namespace

Computation parse_computation(Name computation) {
  static const auto kNames = names_of(all_rows<Computation>(), [](Computation) { return true; });
  return parse_name(kOp, "computation", computation, kNames);
}

Tensor fold_from_number(const Tensor& operand,
                        const at::Scalar& init,
                        Computation computation,
                        const WindowShape& shape) {
  const at::ScalarType dtype = operand.scalar_type();
  // No number holds all their values.
  if (is_wide_unsigned(dtype)) {
    return call_reduce_window(operand, to_tensor(init, operand.options()), computation, shape);
  }
  const auto run = [&](const Tensor& tensor, const WindowShape& its_shape) {
    Tensor out = allocate_result(kOp, its_shape.out_sizes(), tensor.options());
    run_window_kernel(
        kOp, {computation, WindowResult::kValues, as_constant(saturate(init, dtype), dtype, 0)},
        tensor, its_shape, out, {});
    return out;
  };
  return in_memory_order(operand, shape, ordered_dims(computation, shape), run);
}

Tensor call_reduce_window(const Tensor& operand,
                          const Tensor& init,
                          Computation computation,
                          const WindowShape& shape) {
  static const auto kFold = find_operator<FoldSignature>("_reduce_window");
  const auto run = [&](const Tensor& tensor, const WindowShape& its_shape) {
    return kFold.call(tensor, init, traits_of(computation).name, its_shape.packed());
  };
  return init.dim() == 0 ? in_memory_order(operand, shape, ordered_dims(computation, shape), run)
                         : run(operand, shape);
}

Tensor call_window_picks(const Tensor& operand,
                         const Tensor& init,
                         Computation computation,
                         const WindowShape& shape) {
  static const auto kPicks = find_operator<FoldSignature>("_window_picks");
  return kPicks.call(operand, init, traits_of(computation).name, shape.packed());
}

Tensor call_window_exp_sums(const Tensor& exponents,
                            const Tensor& weights,
                            const Tensor& shifts,
                            const WindowShape& shape) {
  static const auto kExpSums = find_operator<decltype(exp_sums_by_kernel)>("_window_exp_sums");
  return kExpSums.call(exponents, weights, shifts, shape.packed());
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  const char* const flat =
      "SymInt[] window_strides=[], SymInt[] padding=[], SymInt[] base_dilation=[], "
      "SymInt[] window_dilation=[]";
  const char* const named =
      "SymInt[]? window_strides=None, str padding=\"VALID\", SymInt[]? base_dilation=None, "
      "SymInt[]? window_dilation=None";
  for (const auto& [overload, init, options] : {std::tuple(".Tensor", "Tensor", flat),
                                                {"", "Scalar", flat},
                                                {".Tensor_named", "Tensor", named},
                                                {".named", "Scalar", named}}) {
    Operator(library, c10::str("reduce_window", overload, "(Tensor operand, ", init,
                               " init_value, str computation, SymInt[] window_dimensions, ",
                               options, ", bool fuse=True) -> Tensor"))
        .composite(Boxed<reduce_window<true>>{})
        .kernel(Boxed<reduce_window<false>>{})
        .batched_by_composite();
  }
  define_fold<true, false>(library, "_reduce_window", "Tensor")
      .autograd(Boxed<differentiate_fold>{});
  define_fold<false, true>(library, "_window_picks", "Tensor").without_derivative();
  define_fold<true, true>(library, "_window_select", "(Tensor values, Tensor picks)")
      .autograd(Boxed<differentiate<kWindowSelectFormula>>{});
  Operator(library,
           "_window_exp_sums(Tensor exponents, Tensor weights, Tensor shifts, SymInt[] geometry) "
           "-> Tensor")
      .kernel(TORCH_FN(exp_sums_by_kernel))
      .autograd(Boxed<differentiate<kExpSumsFormula>>{});
}

}  // namespace evox_ops::ops
