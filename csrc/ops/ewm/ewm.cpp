// ewm, and the scans from which its derivatives are made. Compiled graphs call the kernel too.

#include "ops/ewm/ewm.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "ops/base/names.h"
#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/reduce/request.h"
#include "ops/window/call.h"

namespace evox_ops::ops {
namespace {

// In Term's order.
const std::vector<Named<Term>>& all_terms() {
  static const std::vector<Named<Term>> kTerms{{"mean", Term::kMean},
                                               {"var", Term::kVar},
                                               {"std", Term::kStd},
                                               {"old_share", Term::kOldShare},
                                               {"new_share", Term::kNewShare},
                                               {"old_pairs", Term::kOldPairs},
                                               {"new_pairs", Term::kNewPairs},
                                               {"half_deviation", Term::kHalfDeviation}};
  return kTerms;
}

Term parse_function(Name function) {
  static const std::vector<Named<Term>> kFunctions{
      {"mean", Term::kMean}, {"var", Term::kVar}, {"std", Term::kStd}, {"average", Term::kMean}};
  return parse_name(kEwm, "function", function, kFunctions);
}

bool is_real_dtype(at::ScalarType dtype) {
  return at::isFloatingType(dtype) && to_dtype(dtype).has_value();
}

EwmRequest checked(const Tensor& input, EwmRequest request) {
  check_tensor(kEwm, {"input"}, input);
  EVOX_CHECK(ValueError, request.alpha > 0 && request.alpha <= 1, kEwm, "alpha is ", request.alpha,
             ", expected a number in (0, 1]");
  EVOX_CHECK_SYM(request.min_count.sym_ge(0), kEwm, "min_count is ", request.min_count,
                 ", expected at least 0");
  EVOX_CHECK(TypeError, is_real_dtype(request.dtype), kEwm, "dtype is ", dtype_name(request.dtype),
             ", expected float16, bfloat16, float32 or float64");
  request.dim = wrap_dim(kEwm, request.dim, input.dim());
  return request;
}

// Returns what the kernel does.
bool run_scan(const Ewm& ewm, at::TensorList inputs, int64_t dim, bool reverse, const Tensor& out) {
  return OnDevice<EwmKernels>(kEwm, out.device())->scan(scan_of(ewm, inputs, dim, reverse, out));
}

template <Tensor (EwmRequest::*kRun)(const Tensor&) const>
Tensor public_ewm(const Tensor& input,
                  Name function,
                  const at::Scalar& alpha,
                  int64_t dim,
                  c10::SymInt min_count) {
  EVOX_CHECK(TypeError, !alpha.isComplex(), kEwm, "alpha is a complex number, expected a real one");
  const at::ScalarType dtype = value_dtype(Domain::kReal, input.scalar_type());
  const EwmRequest request = checked(
      input, {parse_function(function), alpha.toDouble(), dim, std::move(min_count), dtype});
  return in_memory_order(input, request, {}, [](const Tensor& tensor, const EwmRequest& permuted) {
    return (permuted.*kRun)(tensor);
  });
}

Tensor private_ewm(const Tensor& input,
                   Name function,
                   double alpha,
                   int64_t dim,
                   c10::SymInt min_count,
                   at::ScalarType dtype) {
  return EwmRequest::of(input, function, alpha, dim, std::move(min_count), dtype).compute(input);
}

Tensor carry(const Tensor& values, const Tensor& factors, int64_t dim, bool reverse) {
  check_tensor(kEwm, {"values"}, values);
  EVOX_CHECK(TypeError, values.is_floating_point(), kEwm, "values has dtype ",
             dtype_name(values.scalar_type()), ", expected a floating-point one");
  check_like(kEwm, {"factors"}, factors, {"values"}, values.sym_sizes(), values.device());
  check_dtype(kEwm, {"factors"}, factors, values.scalar_type());
  dim = wrap_dim(kEwm, dim, values.dim());
  Tensor out = allocate_result(kEwm, values.sym_sizes(), values.options());
  if (needs_values(out)) {
    run_scan({Term::kCarry}, {as_contiguous(values), as_contiguous(factors)}, dim, reverse, out);
  }
  return out;
}

}  // namespace

EwmCall scan_of(
    const Ewm& ewm, at::TensorList inputs, int64_t dim, bool reverse, const Tensor& out) {
  const Tensor& first = inputs[0];
  const int64_t outer = c10::multiply_integers(first.sizes().slice(0, dim));
  const int64_t length = first.dim() == 0 ? 1 : first.size(dim);
  EwmCall call{ewm,
               outer,
               length,
               first.numel() / (outer * length),
               reverse,
               {},
               as_input(first).dtype,
               out.defined() ? as_output(out).data : nullptr,
               out.defined() ? as_output(out).dtype : DType::kFloat64};
  std::ranges::transform(inputs, std::begin(call.inputs),
                         [](const Tensor& x) { return as_input(x).data; });
  return call;
}

EwmRequest EwmRequest::of(const Tensor& input,
                          Name term,
                          double alpha,
                          int64_t dim,
                          c10::SymInt min_count,
                          at::ScalarType dtype) {
  return checked(input, {parse_name(kEwm, "function", term, all_terms()), alpha, dim,
                         std::move(min_count), dtype});
}

EwmRequest EwmRequest::of(const Call& call) {
  const std::vector<c10::IValue>& options = call.options;
  return {parse_name(kEwm, "function", options[0].toStringView(), all_terms()),
          options[1].toDouble(), wrap_dim(kEwm, options[2].toInt(), std::ssize(call.shapes[0])),
          options[3].toSymInt(), options[4].toScalarType()};
}

EwmRequest EwmRequest::permuted(at::IntArrayRef order) const {
  return {term, alpha, inverse_of(order)[dim], min_count, dtype};
}

Tensor EwmRequest::as_scanned(const Tensor& input) const {
  // Only the widest dtypes get the exponent that a std in float64 needs as it dies away.
  const bool widens = term == Term::kStd && dtype == at::kDouble && !input.is_floating_point();
  return as_contiguous(widens ? with_plain_bools(input).to(at::kLong) : input);
}

Tensor EwmRequest::compute(const Tensor& input) const {
  return compute_after({}, input);
}

Tensor EwmRequest::compute_after(const Tensor& earlier, const Tensor& input) const {
  Tensor out = allocate_result(kEwm, input.sym_sizes(), input.options().dtype(dtype));
  if (needs_values(out)) {
    const Tensor dense = as_scanned(input);
    EwmCall call =
        scan_of({term, alpha, min_count.expect_int()}, dense, dim, /*reverse=*/false, out);
    if (earlier.defined()) {
      call.earlier = as_input(earlier).data;
      call.earlier_parts = earlier.size(0);
    }
    OnDevice<EwmKernels>(kEwm, out.device())->scan(call);
  }
  return out;
}

Tensor EwmRequest::compute_gradient(const Tensor& input, const Tensor& grad) const {
  const auto scanned = [&](Term step, at::TensorList inputs, bool is_last = false) {
    const Tensor out =
        allocate(kEwm, input.sizes(), input.options().dtype(is_last ? dtype : at::kDouble));
    return run_scan({step, alpha, min_count.expect_int()}, inputs, dim, /*reverse=*/is_last, out)
               ? out
               : Tensor();
  };
  const Term slope = term == Term::kMean  ? Term::kMeanSlope
                     : term == Term::kVar ? Term::kVarSlope
                                          : Term::kStdSlope;
  const Tensor x = as_contiguous(input);
  const Tensor slopes = scanned(slope, {x, as_contiguous(grad)});
  if (!slopes.defined()) {
    return {};
  }
  return term == Term::kMean ? scanned(Term::kMeanGradient, {x, slopes}, /*is_last=*/true)
                             : scanned(Term::kSpreadGradient, {x, slopes, scanned(Term::kLever, x)},
                                       /*is_last=*/true);
}

Tensor EwmRequest::call(const Tensor& input) const {
  static const auto kPrivate = find_operator<decltype(private_ewm)>("_ewm");
  const Name name = all_terms()[static_cast<size_t>(term)].name;
  return kPrivate.call(input, name, alpha, dim, min_count, dtype);
}

Tensor call_carry(const Tensor& values, const Tensor& factors, int64_t dim, bool reverse) {
  static const auto kPrivate = find_operator<decltype(carry)>("_ewm_carry");
  return kPrivate.call(values, factors, dim, reverse);
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(
      library,
      "ewm(Tensor input, str function, Scalar alpha, int dim=-1, SymInt min_count=1) -> Tensor")
      .composite(TORCH_FN(public_ewm<&EwmRequest::call>))
      .kernel(TORCH_FN(public_ewm<&EwmRequest::compute>))
      .batched_by_composite();
  Operator(library,
           "_ewm(Tensor input, str function, float alpha, int dim, SymInt min_count, "
           "ScalarType dtype) -> Tensor")
      .kernel(TORCH_FN(private_ewm))
      .autograd(Boxed<differentiate<kEwmFormula>>{});
  Operator(library, "_ewm_carry(Tensor values, Tensor factors, int dim, bool reverse) -> Tensor")
      .kernel(TORCH_FN(carry))
      .autograd(Boxed<differentiate<kCarryFormula>>{});
}

}  // namespace evox_ops::ops
