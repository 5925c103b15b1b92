// _rolling_gradient and _rolling_tangent: the first derivatives of a rolling var or std. A variance
// is quadratic, so every higher order is these two again, with a direction in the input's place.

#include <vector>

#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/reduce/reduce.h"
#include "ops/rolling/rolling.h"

namespace evox_ops::ops {
namespace {

enum class Pass : uint8_t { kGradient, kTangent };

template <Pass kPass>
constexpr const char* kPassName =
    kPass == Pass::kGradient ? "_rolling_gradient" : "_rolling_tangent";

template <Pass kPass>
Tensor first_derivative(const Tensor& input,
                        const Tensor& given,
                        Name function,
                        at::IntArrayRef dims,
                        c10::SymIntArrayRef geometry,
                        c10::SymInt min_count,
                        double correction) {
  constexpr bool kIsGradient = kPass == Pass::kGradient;
  check_tensor(kRolling, {"input"}, input);
  const auto request = RollingRequest::of(input.sym_sizes(), function, dims, geometry,
                                          std::move(min_count), correction);
  EVOX_CHECK(ValueError, is_spread(request.statistic) && input.is_floating_point(), kRolling,
             "function is '", function, "' on ", dtype_name(input.scalar_type()),
             ", expected var or std of floats");
  const at::SymDimVector sizes = request.shape.sizes();
  const at::SymDimVector out_sizes = request.shape.out_sizes();
  check_fits_memory(kRolling, out_sizes, input.scalar_type());
  const Argument argument{kIsGradient ? "grad" : "tangent"};
  check_like(kRolling, argument, given, {kIsGradient ? "the result" : "input"},
             kIsGradient ? out_sizes : sizes, input.device());
  check_dtype(kRolling, argument, given, input.scalar_type());
  if (input.is_meta()) {
    return allocate_result(kRolling, kIsGradient ? sizes : out_sizes, input.options());
  }
  if (input.dim() == 0) {
    return first_derivative<kPass>(input.unsqueeze(0), given.unsqueeze(0), function, dims, geometry,
                                   request.min_count, correction)
        .squeeze(0);
  }
  return (kIsGradient ? compute_spread_gradient : compute_spread_tangent)(request, input, given);
}

template <Pass kPass>
Tensor call_first_derivative(const RollingRequest& request,
                             const Tensor& input,
                             const Tensor& given) {
  static const auto kOperator = find_operator<decltype(first_derivative<kPass>)>(kPassName<kPass>);
  return kOperator.call(input, given, traits_of(request.statistic).name, request.dims,
                        request.geometry(), request.min_count, request.correction);
}

// The second derivative at the call's input along one direction, in float32 or wider.
class Curvature {
 public:
  Curvature(const Call& call, const Tensor& direction)
      : request_(RollingRequest::of(call)),
        dtype_(direction.scalar_type()),
        x_(widened(call.tensors[0])) {
    // It must skip what the input does. A NaN of its own would be skipped too, but not an infinity.
    const Tensor along = widened(direction);
    in_its_place_ = along.nan_to_num(kHighest<double>, kHighest<double>, kLowest<double>)
                        .where(x_.isfinite(), as_fixed(x_));
    if (request_.statistic == Statistic::kStd) {
      const Tensor spreads = request_.call(x_);
      is_flat_ = spreads.gt(0).logical_not();
      spreads_ = spreads.masked_fill(is_flat_, 1);
      growth_ = growth_along(along);
    }
  }

  // The change in the gradient that `grad` gives.
  Tensor of_gradient(const Tensor& grad) const {
    const RollingRequest variance = request_.with(Statistic::kVar);
    if (!spreads_.defined()) {
      return spread_gradient(variance, in_its_place_, widened(grad)).to(dtype_);
    }
    const Tensor share = over_spreads(widened(grad));
    return spread_gradient(variance, in_its_place_, share.mul(0.5))
        .sub(spread_gradient(request_, x_, share.mul(growth_)))
        .to(dtype_);
  }

  // The change in the tangent along another direction.
  Tensor of_tangent(const Tensor& other) const {
    const Tensor of_variance =
        spread_tangent(request_.with(Statistic::kVar), in_its_place_, widened(other));
    if (!spreads_.defined()) {
      return of_variance.to(dtype_);
    }
    return over_spreads(of_variance.mul(0.5).sub(growth_.mul(growth_along(widened(other)))))
        .to(dtype_);
  }

 private:
  Tensor growth_along(const Tensor& direction) const {
    return zero_where(is_flat_, spread_tangent(request_, x_, direction));
  }
  Tensor over_spreads(const Tensor& like_result) const {
    return zero_where(is_flat_, like_result).div(spreads_);
  }

  RollingRequest request_;
  at::ScalarType dtype_;
  Tensor x_;
  Tensor in_its_place_;
  // Only for std.
  Tensor is_flat_;
  Tensor spreads_;
  Tensor growth_;
};

template <Pass kPass>
std::vector<Tensor> second_backward(const Call& call,
                                    const Tensor& grad,
                                    const std::vector<bool>& wanted) {
  constexpr bool kIsGradient = kPass == Pass::kGradient;
  constexpr Pass kTranspose = kIsGradient ? Pass::kTangent : Pass::kGradient;
  const Tensor& direction = kIsGradient ? grad : call.tensors[1];
  const Tensor& like_result = kIsGradient ? call.tensors[1] : grad;
  return {wanted[0] ? Curvature(call, direction).of_gradient(like_result) : Tensor(),
          wanted[1]
              ? call_first_derivative<kTranspose>(RollingRequest::of(call), call.tensors[0], grad)
              : Tensor()};
}

template <Pass kPass>
Tensor second_forward(const Call& call, const std::vector<Tensor>& tangents) {
  Tensor linear = tangents[1].defined() ? call_first_derivative<kPass>(RollingRequest::of(call),
                                                                       call.tensors[0], tangents[1])
                                        : Tensor();
  if (!tangents[0].defined()) {
    return linear;
  }
  const Curvature curvature(call, tangents[0]);
  const Tensor curved = kPass == Pass::kGradient ? curvature.of_gradient(call.tensors[1])
                                                 : curvature.of_tangent(call.tensors[1]);
  return linear.defined() ? curved.add(linear) : curved;
}

template <Pass kPass>
constinit const Formula kPassFormula =
    of_first_output<second_backward<kPass>, second_forward<kPass>>();

template <Pass kPass>
void define_pass(torch::Library& library, const char* given) {
  constexpr auto kKernel = &first_derivative<kPass>;
  Operator(library, c10::str(kPassName<kPass>, "(Tensor input, Tensor ", given,
                             ", str function, int[] dims, SymInt[] geometry, SymInt min_count, "
                             "float correction) -> Tensor"))
      .kernel(TORCH_FN(kKernel))
      .autograd(Boxed<differentiate<kPassFormula<kPass>>>{});
}

}  // namespace

Tensor spread_gradient(const RollingRequest& request, const Tensor& input, const Tensor& grad) {
  return call_first_derivative<Pass::kGradient>(request, input, grad);
}

Tensor spread_tangent(const RollingRequest& request, const Tensor& input, const Tensor& tangent) {
  return call_first_derivative<Pass::kTangent>(request, input, tangent);
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  define_pass<Pass::kGradient>(library, "grad");
  define_pass<Pass::kTangent>(library, "tangent");
}

}  // namespace evox_ops::ops
