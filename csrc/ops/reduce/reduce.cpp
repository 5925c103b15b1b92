// reduce, nanmin and nanmax. Their composites call the kernel too. evox_ops/_inductor replaces that
// call where fusing is faster.

#include "ops/reduce/reduce.h"

#include <ATen/ExpandUtils.h>

#include <cmath>
#include <numeric>
#include <tuple>

#include "ops/base/names.h"
#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/reduce/request.h"

namespace evox_ops::ops {
namespace {

constexpr Name kOp = "reduce";

// A function of `reduce`. The quantiles have the checks and the dtypes of an average.
struct PublicFunction {
  Reduction reduction;
  enum : uint8_t { kFold, kMedian, kQuantile } kind = kFold;
};

PublicFunction parse_public_function(Name function) {
  static const auto kNames = [] {
    std::vector<Named<PublicFunction>> names{
        {"median", {Reduction::kAverage, PublicFunction::kMedian}},
        {"quantile", {Reduction::kAverage, PublicFunction::kQuantile}}};
    const auto is_public = [](Reduction row) { return traits_of(row).flag != Flag::kPrivate; };
    for (const auto& [name, reduction] : names_of(all_rows<Reduction>(), is_public)) {
      names.push_back({name, {reduction}});
    }
    std::ranges::sort(names, {}, &Named<PublicFunction>::name);
    return names;
  }();
  return parse_name(kOp, "function", function, kNames);
}

Request check_reduction(Name op,
                        Argument argument,
                        const Tensor& input,
                        Reduction reduction,
                        at::OptionalIntArrayRef dims,
                        bool keepdim,
                        bool skip_nan = false) {
  check_tensor(op, argument, input, Also::kWideUnsigned);
  EVOX_CHECK(TypeError, is_selection(reduction) || !is_wide_unsigned(input.scalar_type()), op,
             argument, " has dtype ", dtype_name(input.scalar_type()),
             ", expected another: of the functions only max, min, argmax and argmin take it");
  Request request{op, reduction,
                  dims ? sorted_dims(op, *dims, input.dim()) : at::DimVector(input.dim()), keepdim};
  request.skips_nan = skip_nan;
  if (!dims) {
    std::iota(request.dims.begin(), request.dims.end(), 0);
  }
  if (input.dim() == 0) {
    request.dims.clear();
  }
  for (const int64_t dim : request.dims) {
    EVOX_CHECK(ValueError,
               !is_indexed(reduction) || skip_nan ||
                   input.sym_size(dim).sym_gt(0).expect_true(__FILE__, __LINE__),
               op, "dim ", dim, " of ", argument, " has size 0, expected an element to pick");
  }
  return request;
}

Tensor run_kernel(const Request& request, const Tensor& input) {
  return is_indexed(request.reduction) ? std::get<1>(run_kernel(request, input, Wanted::kIndices))
                                       : std::get<0>(run_kernel(request, input, Wanted::kValues));
}

Request check_reduce(const Tensor& input,
                     Name function,
                     at::OptionalIntArrayRef dim,
                     bool keepdim,
                     const at::Scalar& correction,
                     bool skip_nan,
                     const std::optional<at::Scalar>& q) {
  const auto [reduction, kind] = parse_public_function(function);
  Request request = check_reduction(kOp, {"input"}, input, reduction, dim, keepdim, skip_nan);
  request.correction = check_correction(kOp, correction);
  const double quantile = check_q(kOp, function, kind == PublicFunction::kQuantile, q);
  if (kind != PublicFunction::kFold) {
    request.q = quantile;
  }
  return request;
}

template <bool kIsComposite>
Tensor reduce(const Tensor& input,
              Name function,
              at::OptionalIntArrayRef dim,
              bool keepdim,
              const at::Scalar& correction,
              bool skip_nan,
              const std::optional<at::Scalar>& q) {
  const Request request = check_reduce(input, function, dim, keepdim, correction, skip_nan, q);
  if (!kIsComposite) {
    return request.q ? compute_quantile(request, input) : run_kernel(request, input);
  }
  return request.shaped(request.q ? call_quantile(request, input)
                                  : call_reduce(input, request.reduction, request.dims,
                                                request.correction, skip_nan));
}

// One node, where the composite has another for each dim that it drops.
void reduce_with_formula(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const auto arguments = torch::jit::last(*stack, 7);
  const Tensor& input = arguments[0].toTensor();
  const at::DimVector dims = arguments[2].isNone() ? at::DimVector() : arguments[2].toDimVector();
  const Request request =
      check_reduce(input, arguments[1].toStringView(),
                   arguments[2].isNone() ? at::OptionalIntArrayRef() : at::IntArrayRef(dims),
                   arguments[3].toBool(), arguments[4].toScalar(), arguments[5].toBool(),
                   arguments[6].toOptional<at::Scalar>());
  if (request.q) {
    run_composite(op, stack);
    return;
  }
  Call call{{input},
            {arguments[1], at::IntArrayRef(request.dims), request.correction, request.skips_nan,
             request.keepdim}};
  call_with_formula(kReduceFormula, std::move(call), op, keys, stack);
}

Request check_private(
    Name op, const Tensor& input, Reduction reduction, at::IntArrayRef dims, bool skip_nan) {
  Request request = check_reduction(kOp, {"input"}, input, reduction, dims, true, skip_nan);
  EVOX_CHECK(ValueError, dims == at::IntArrayRef(request.dims), op, "dims is ", dims,
             ", expected ascending, non-negative dims of the input");
  return request;
}

Tensor private_quantile(const Tensor& input, at::IntArrayRef dims, double q, bool skip_nan) {
  Request request = check_private("_quantile", input, Reduction::kAverage, dims, skip_nan);
  request.q = check_q(kOp, "quantile", /*is_quantile=*/true, q);
  return compute_quantile(request, input);
}

Tensor private_reduce_by_kernel(
    const Tensor& input, Name function, at::IntArrayRef dims, double correction, bool skip_nan) {
  Request request = check_private("_reduce", input, parse_reduction(function), dims, skip_nan);
  request.correction = check_correction(kOp, correction);
  if (!input.is_meta()) {
    return run_kernel(request, input);
  }
  const at::ScalarType dtype =
      result_dtype(traits_of(request.reduction).domain, input.scalar_type());
  return allocate_result(kOp, request.result_shape(input.sym_sizes(), true),
                         input.options().dtype(dtype));
}

// _reduce of the input as float64, which the kernel does not copy. The ranks of a mesh merge such
// results, and so need more digits and range than the final one has.
template <bool kIsComposite>
Tensor reduce_wide(
    const Tensor& input, Name function, at::IntArrayRef dims, double correction, bool skip_nan) {
  Request request = check_private("_reduce_wide", input, parse_reduction(function), dims, skip_nan);
  request.correction = check_correction(kOp, correction);
  request.is_wide = true;
  const Domain domain = traits_of(request.reduction).domain;
  EVOX_CHECK(ValueError, domain == Domain::kRing || domain == Domain::kReal, kOp, "function is '",
             function, "', expected one that computes, and neither selects nor counts");
  return kIsComposite ? call_reduce(with_plain_bools(input).to(at::kDouble), request.reduction,
                                    dims, correction, skip_nan)
                      : run_kernel(request, input);
}

template <Reduction kReduction>
Request check_nan_extreme(const Tensor& input, int64_t dim, bool keepdim) {
  const Name op = kReduction == Reduction::kNanArgMax ? "nanmax" : "nanmin";
  return check_reduction(op, {"input_tensor"}, input, kReduction, dim, keepdim);
}

template <Reduction kReduction>
std::tuple<Tensor, Tensor> nan_extreme_by_kernel(const Tensor& input, int64_t dim, bool keepdim) {
  return run_kernel(check_nan_extreme<kReduction>(input, dim, keepdim), input, Wanted::kBoth);
}

// gather supplies every order of derivative.
template <Reduction kReduction>
std::tuple<Tensor, Tensor> nan_extreme_by_composite(const Tensor& input,
                                                    int64_t dim,
                                                    bool keepdim) {
  const Request request = check_nan_extreme<kReduction>(input, dim, keepdim);
  const Tensor indices = call_reduce(input, kReduction, request.dims);
  // It would copy a bool's byte as it is, and has no kernel for the wide unsigned dtypes.
  if (input.scalar_type() == at::kBool || is_wide_unsigned(input.scalar_type())) {
    const Reduction extreme =
        kReduction == Reduction::kNanArgMax ? Reduction::kMax : Reduction::kMin;
    return {request.shaped(call_reduce(input, extreme, request.dims)), request.shaped(indices)};
  }
  Tensor values = request.shaped(input.dim() == 0 ? input.clone() : input.gather(dim, indices));
  if (values.is_floating_point()) {
    values = values.masked_fill(
        values.isnan(), kReduction == Reduction::kNanArgMax ? kLowest<double> : kHighest<double>);
  }
  return {values, request.shaped(indices)};
}

template <Reduction kReduction>
void define_nan_extreme(torch::Library& library, const std::string& name) {
  Operator(library, name + "(Tensor input_tensor, int dim=-1, bool keepdim=False)" +
                        " -> (Tensor values, Tensor indices)")
      .composite(TORCH_FN(nan_extreme_by_composite<kReduction>))
      .template kernel<differentiate<kNanExtremeFormula>>(
          TORCH_FN(nan_extreme_by_kernel<kReduction>))
      .batched_by_composite();
}

}  // namespace

Reduction parse_reduction(Name function) {
  static const auto kNames = names_of(all_rows<Reduction>(), [](Reduction) { return true; });
  return parse_name(kOp, "function", function, kNames);
}

double check_correction(Name op, const at::Scalar& correction) {
  EVOX_CHECK(TypeError, !correction.isComplex(), op,
             "correction is a complex number, expected a real one");
  const double value = correction.toDouble();
  EVOX_CHECK(ValueError, std::isfinite(value), op, "correction is ", value,
             ", expected a finite number");
  return value;
}

double check_q(Name op, Name function, bool is_quantile, const std::optional<at::Scalar>& q) {
  if (!is_quantile) {
    EVOX_CHECK(ValueError, !q, op, "q is given, expected None for function '", function, "'");
    return 0.5;
  }
  EVOX_CHECK(ValueError, q, op, "q is None, expected a number from 0 to 1 for function 'quantile'");
  EVOX_CHECK(TypeError, !q->isComplex(), op, "q is a complex number, expected a real one");
  const double value = q->toDouble();
  EVOX_CHECK(ValueError, value >= 0 && value <= 1, op, "q is ", value, ", expected 0 to 1");
  return value;
}

// One at a time, since torch 2.11 cannot squeeze several dims of a DTensor.
Tensor drop_dims(Tensor result, at::IntArrayRef dims) {
  for (size_t i = dims.size(); i-- > 0;) {
    result = result.squeeze(dims[i]);
  }
  return result;
}

Tensor call_reduce(const Tensor& input,
                   Reduction reduction,
                   at::IntArrayRef dims,
                   double correction,
                   bool skip_nan) {
  static const auto kReduce = find_operator<decltype(private_reduce_by_kernel)>("_reduce");
  return kReduce.call(input, traits_of(reduction).name, dims, correction, skip_nan);
}

Tensor sum_to_shape(Tensor grad, c10::SymIntArrayRef shape) {
  if (!grad.is_floating_point() || !has_plain_values(grad) || grad.sym_sizes() == shape) {
    return at::sum_to(std::move(grad), shape);
  }
  const int64_t added = grad.dim() - std::ssize(shape);
  at::DimVector dims;
  for (int64_t dim = 0; dim < grad.dim(); ++dim) {
    if (dim < added || shape[dim - added] == 1) {
      dims.push_back(dim);
    }
  }
  return call_reduce(grad, Reduction::kSum, dims).view_symint(shape);
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  define_nan_extreme<Reduction::kNanArgMin>(library, "nanmin");
  define_nan_extreme<Reduction::kNanArgMax>(library, "nanmax");
  Operator(library,
           "reduce(Tensor input, str function, int[1]? dim=None, bool keepdim=False, "
           "Scalar correction=1, bool skip_nan=False, Scalar? q=None) -> Tensor")
      .composite(TORCH_FN(reduce<true>))
      .kernel<reduce_with_formula>(TORCH_FN(reduce<false>))
      .batched_by_composite();
  Operator(library,
           "_reduce(Tensor input, str function, int[] dims, float correction=1., bool "
           "skip_nan=False) -> Tensor")
      .kernel(TORCH_FN(private_reduce_by_kernel))
      .autograd(Boxed<differentiate<kReduceFormula>>{});
  Operator(library,
           "_reduce_wide(Tensor input, str function, int[] dims, float correction, bool skip_nan) "
           "-> Tensor")
      .composite(TORCH_FN(reduce_wide<true>))
      .kernel(TORCH_FN(reduce_wide<false>))
      .batched_by_composite();
  Operator(library, "_quantile(Tensor input, int[] dims, float q, bool skip_nan) -> Tensor")
      .kernel(TORCH_FN(private_quantile))
      .autograd(Boxed<differentiate<kQuantileFormula>>{});
}

}  // namespace evox_ops::ops
