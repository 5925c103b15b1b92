// _rolling_picks: the one or two elements that a median, a quantile or a last is made of, and the
// share of the second. The derivatives are linear in what those pick.

#include <ATen/OpMathType.h>

#include <tuple>

#include "core/rolling/kernels.h"
#include "ops/base/devices.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/rolling/rolling.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

// An index is row-major over `dims`, or -1 for no element.
std::tuple<Tensor, Tensor, Tensor> rolling_picks(const Tensor& input,
                                                 Name function,
                                                 at::IntArrayRef dims,
                                                 c10::SymIntArrayRef geometry,
                                                 c10::SymInt min_count,
                                                 const std::optional<at::Scalar>& q) {
  check_tensor(kRolling, {"input"}, input);
  const auto request =
      RollingRequest::of(input.sym_sizes(), function, dims, geometry, std::move(min_count), 1, q);
  const bool is_last = request.statistic == Statistic::kLast;
  EVOX_CHECK(ValueError, (is_quantile(request.statistic) || is_last) && input.is_floating_point(),
             kRolling, "function is '", function, "' on ", dtype_name(input.scalar_type()),
             ", expected median, quantile or last of floats");
  const int64_t first_dim = input.dim() - std::ssize(dims);
  EVOX_CHECK(ValueError, dims.empty() || request.dims[0] == first_dim, kRolling, "dims is ", dims,
             ", expected the last ", dims.size(), " of ", input.dim());
  const auto allocate_as = [&](at::ScalarType dtype) {
    return allocate_result(kRolling, request.shape.out_sizes(), input.options().dtype(dtype));
  };
  const Tensor lower = allocate_as(at::kLong);
  const Tensor upper = allocate_as(at::kLong);
  const Tensor fractions = allocate_as(at::toOpMathType(input.scalar_type()));
  if (needs_values(lower)) {
    const Tensor dense = as_contiguous(input);
    const RollingCall call{{request.shape.to_form(), as_input(dense), as_output(fractions), {}},
                           request.to_rolling(),
                           {lower.mutable_data_ptr<int64_t>(), upper.mutable_data_ptr<int64_t>()}};
    EVOX_CHECK(ValueError, !is_last || call.form.has_one_axis(), kRolling, "geometry is ", geometry,
               ", expected windows along one dim for function 'last'");
    OnDevice<RollingKernels>(kRolling, input.device())->fold(call);
    // The kernels count through all dims.
    if (const int64_t count = c10::multiply_integers(input.sizes().slice(first_dim));
        count < input.numel()) {
      for (const Tensor& picks : {lower, upper}) {
        count > 1 ? picks.fmod_(count) : picks.clamp_max_(0);
      }
    }
  }
  return {lower, upper, fractions};
}

std::tuple<Tensor, Tensor, Tensor> call_picks(const RollingRequest& given, const Tensor& input) {
  static const auto kOperator = find_operator<decltype(rolling_picks)>("_rolling_picks");
  const RollingRequest request = given.with_every_dim();
  return kOperator.call(input, traits_of(request.statistic).name, request.dims, request.geometry(),
                        request.min_count, request.given_q());
}

}  // namespace

Tensor order_gradient(const RollingRequest& request, const Tensor& input, const Tensor& grad) {
  auto [lower, upper, fractions] = call_picks(request, input);
  if (request.statistic == Statistic::kLast) {
    upper.reset();
    fractions.reset();
    return pass_to_picks(grad, lower, request.shape);
  }
  if (has_pick_sum_kernel(grad, lower) && grad.scalar_type() == input.scalar_type()) {
    return pass_to_picks(grad, lower, request.shape, {upper, fractions});
  }
  const Tensor of_lower = pass_to_picks(grad.mul(fractions.neg().add_(1)), lower, request.shape);
  lower.reset();
  return of_lower.add(pass_to_picks(grad.mul(fractions), upper, request.shape)).to(grad.dtype());
}

Tensor order_tangent(const RollingRequest& request, const Tensor& input, const Tensor& tangent) {
  const auto [lower, upper, fractions] = call_picks(request, input);
  return take_picks(tangent, lower)
      .mul(fractions.neg().add_(1))
      .add(take_picks(tangent, upper).mul(fractions))
      .to(input.scalar_type());
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library,
           "_rolling_picks(Tensor input, str function, int[] dims, SymInt[] geometry, "
           "SymInt min_count, Scalar? q=None) -> (Tensor, Tensor, Tensor)")
      .kernel(TORCH_FN(rolling_picks))
      .without_derivative();
}

}  // namespace evox_ops::ops
