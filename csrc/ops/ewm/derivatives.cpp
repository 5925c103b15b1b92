// The derivatives of _ewm and _ewm_carry. With d a number's deviation from the mean before it, and
// a prime for the position before:
//
//   mean   = old_share * mean' + new_share * x
//   biased = old_share * (biased' + new_share * d^2)
//   var    = old_pairs * var' + new_pairs * (biased' + d^2) / 2
//
// The coefficients depend only on where the gaps are, so each line is a linear scan. They lie in
// [0, 1] and d is finite, so an output with a gradient of 0 adds exactly 0. A plain
// gradient has kernels instead, which are faster and keep less.

#include <ATen/ops/zeros_like.h>

#include <limits>
#include <utility>
#include <vector>

#include "ops/base/promotion.h"
#include "ops/base/tensors.h"
#include "ops/ewm/ewm.h"
#include "ops/reduce/reduce.h"

namespace evox_ops::ops {
namespace {

// Each coefficient is computed when it is needed, and each step is a statement of its own, so that
// few temporaries are alive.
class Linearised {
 public:
  Linearised(Tensor input, EwmRequest request)
      : input_(std::move(input)), request_(std::move(request)) {
    if (request_.term == Term::kStd && input_.scalar_type() == at::kDouble) {
      units_ = find_units();
    }
  }

  Tensor tangent(const Tensor& given) const {
    Tensor t = only_for_numbers(input_, given).to(running_sum_dtype(input_));
    if (request_.term == Term::kMean) {
      t = t.mul(term(Term::kNewShare));
      t = running(t, term(Term::kOldShare));
    } else if (request_.term == Term::kHalfDeviation) {
      t = only_for_numbers(input_, deviation_tangent(t));
    } else {
      t = deviation_tangent(t);
      t = t.mul(half_deviations());
      t = t.add(before(mixed(t), kept_of_biased()));
      t = t.mul(term(Term::kNewPairs));
      t = running(t, kept_of_var());
    }
    return scaled(t).to(request_.dtype);
  }

  // The steps of `tangent`, transposed and in reverse.
  Tensor gradient(const Tensor& given) const {
    Tensor g = scaled(given.to(running_sum_dtype(input_)));
    if (request_.term == Term::kMean) {
      g = running_back(g, term(Term::kOldShare));
      g = g.mul(term(Term::kNewShare));
    } else if (request_.term == Term::kHalfDeviation) {
      g = deviation_gradient(only_for_numbers(input_, g));
    } else {
      g = running_back(g, kept_of_var());
      g = g.mul(term(Term::kNewPairs));
      g = g.add(mixed(after(g, kept_of_biased())));
      g = g.mul(half_deviations());
      g = deviation_gradient(g);
    }
    return only_for_numbers(input_, g.to(input_.scalar_type()));
  }

 private:
  Tensor term(Term which) const {
    const EwmRequest other{which, request_.alpha, request_.dim, request_.min_count,
                           running_sum_dtype(input_)};
    return other.call(is_share(which) ? as_fixed(input_) : input_);
  }

  // The std at each position, or where there is none the next one.
  Tensor find_units() const {
    const EwmRequest from_start{Term::kStd, request_.alpha, request_.dim, 0, at::kDouble};
    const Tensor roots = from_start.call(as_fixed(input_)).nan_to_num(0);
    const Tensor is_flat = roots.eq(0).to(at::kDouble);
    return vast_for_zero(roots.addcmul(is_flat, after(roots, is_flat)));
  }
  static Tensor vast_for_zero(const Tensor& units) {
    return units.masked_fill(units.eq(0), std::numeric_limits<double>::max());
  }

  // With units, these factors also convert: to the next position's, and from the last one's.
  Tensor kept_of_biased() const {
    const Tensor share = term(Term::kOldShare);
    return units_.defined()
               ? share.mul(units_).div(vast_for_zero(after(units_, at::zeros_like(units_))))
               : share;
  }
  Tensor kept_of_var() const {
    const Tensor share = term(Term::kOldPairs);
    return units_.defined() ? share.mul(before(units_, at::zeros_like(units_))).div(units_) : share;
  }

  // Over constant data d underflows long before the std does. So in units it is summed anew, as
  // d = x - x' + old_share' * d'.
  Tensor half_deviations() const {
    if (!units_.defined()) {
      return term(Term::kHalfDeviation);
    }
    Tensor steps = input_.nan_to_num(0, 0, 0).mul(0.5);
    steps = steps.sub(before(steps, input_.isnan().to(at::kDouble)));
    steps = only_for_numbers(input_, steps).div(units_);
    const Tensor factors = kept_of_biased();
    return only_for_numbers(input_, steps.add(before(steps.mul(factors), factors)));
  }

  // The factor that is left at each output. A NaN has no derivative, nor has a std of 0.
  Tensor scaled(const Tensor& values) const {
    if (request_.term == Term::kHalfDeviation) {
      return values.mul(0.5);
    }
    if (request_.term == Term::kStd) {
      Tensor root = units_.defined() ? term(Term::kStd).div(units_) : term(Term::kStd);
      const Tensor is_flat = root.gt(0).logical_not();
      root = root.masked_fill(is_flat, 1);
      return zero_where(is_flat, values.div(root));
    }
    const Tensor kept = only_for_numbers(request_.call(as_fixed(input_)), values);
    return request_.term == Term::kVar ? kept.mul(2) : kept;
  }

  // What the values have added up to by the position before, and the transpose of that.
  Tensor before(const Tensor& values, const Tensor& factors) const {
    return call_carry(values, factors, request_.dim, /*reverse=*/false);
  }
  Tensor after(const Tensor& values, const Tensor& factors) const {
    return call_carry(values, factors, request_.dim, /*reverse=*/true);
  }

  // y = factor * y' + value, and its transpose.
  Tensor running(const Tensor& values, const Tensor& factors) const {
    return values.addcmul(factors, before(values, factors));
  }
  Tensor running_back(const Tensor& values, const Tensor& factors) const {
    const Tensor later = after(values.mul(factors), factors);
    return values.add(later);
  }

  Tensor mixed(Tensor values) const {
    values = values.mul(kept_of_biased());
    return values.mul(term(Term::kNewShare));
  }

  Tensor deviation_tangent(const Tensor& tangent) const {
    const Tensor shares = tangent.mul(term(Term::kNewShare));
    return tangent.sub(before(shares, term(Term::kOldShare)));
  }
  Tensor deviation_gradient(const Tensor& grad) const {
    const Tensor later = after(grad, term(Term::kOldShare));
    return grad.addcmul(later, term(Term::kNewShare), -1);
  }

  Tensor input_;
  EwmRequest request_;
  // A std of float64 spans more than the derivatives of its square can. So those are counted in a
  // fixed unit for each position.
  Tensor units_;
};

std::vector<Tensor> ewm_backward(const Call& call,
                                 const Tensor& grad,
                                 const std::vector<bool>& /*wanted*/) {
  const Tensor& input = call.tensors[0];
  const EwmRequest request = EwmRequest::of(call);
  if (is_share(request.term)) {
    return {Tensor()};
  }
  const bool suits_kernels = request.term <= Term::kStd && request.dtype == input.scalar_type() &&
                             (input.is_cpu() || input.is_cuda()) && is_plain_anywhere(input) &&
                             is_plain_anywhere(grad) && input.numel() > 0;
  const Tensor gradient = suits_kernels ? request.compute_gradient(input, grad) : Tensor();
  return {gradient.defined() ? gradient : request.call_gradient(input, grad)};
}

Tensor ewm_forward(const Call& call, const std::vector<Tensor>& tangents) {
  const EwmRequest request = EwmRequest::of(call);
  return is_share(request.term) ? at::zeros_like(call.outputs[0])
                                : Linearised(call.tensors[0], request).tangent(tangents[0]);
}

Tensor carry_like(const Call& call, const Tensor& values, bool is_transposed = false) {
  return call_carry(values, call.tensors[1], call.options[0].toInt(),
                    call.options[1].toBool() != is_transposed);
}

std::vector<Tensor> carry_backward(const Call& call,
                                   const Tensor& grad,
                                   const std::vector<bool>& wanted) {
  const Tensor passed = carry_like(call, grad, /*is_transposed=*/true);
  return {passed, wanted[1] ? passed.mul(carry_like(call, call.tensors[0])) : Tensor()};
}

Tensor carry_forward(const Call& call, const std::vector<Tensor>& tangents) {
  Tensor added = tangents[0];
  if (tangents[1].defined()) {
    const Tensor by_factors = tangents[1].mul(carry_like(call, call.tensors[0]));
    added = added.defined() ? added.add(by_factors) : by_factors;
  }
  return carry_like(call, added.to(call.tensors[0].scalar_type()));
}

}  // namespace

Tensor EwmRequest::call_gradient(const Tensor& input, const Tensor& grad) const {
  return Linearised(input, *this).gradient(grad);
}

constinit const Formula kEwmFormula = of_first_output<ewm_backward, ewm_forward>();
constinit const Formula kCarryFormula = of_first_output<carry_backward, carry_forward>();

}  // namespace evox_ops::ops
