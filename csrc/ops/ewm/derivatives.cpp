// The derivatives of _ewm and _ewm_carry. With d a number's deviation from the mean before it, and
// a prime for the position before:
//
//   mean   = old_share * mean' + new_share * x
//   biased = old_share * (biased' + new_share * d^2)
//   var    = old_pairs * var' + new_pairs * (biased' + d^2) / 2
//
// The coefficients depend only on where the gaps are, so each line is a linear scan. They lie in
// [0, 1] and d is finite, so an output with a gradient of 0 adds exactly 0.

#include <ATen/ops/zeros_like.h>

#include <optional>
#include <utility>
#include <vector>

#include "ops/base/promotion.h"
#include "ops/base/tensors.h"
#include "ops/ewm/ewm.h"
#include "ops/reduce/reduce.h"

namespace evox_ops::ops {
namespace {

// These have no derivative.
bool is_share(Term term) {
  return term >= Term::kOldShare && term <= Term::kNewPairs;
}

// Each coefficient is computed when it is needed, and each step is a statement of its own, so that
// at most four temporaries are alive.
class Linearised {
 public:
  Linearised(Tensor input, EwmRequest request)
      : input_(std::move(input)), request_(std::move(request)) {}

  Tensor tangent(const Tensor& given) const {
    Tensor t = only_for_numbers(input_, given).to(running_sum_dtype(input_));
    if (request_.term == Term::kMean) {
      t = t.mul(term(Term::kNewShare));
      t = running(t, Term::kOldShare);
    } else if (request_.term == Term::kHalfDeviation) {
      t = only_for_numbers(input_, deviation_tangent(t));
    } else {
      t = deviation_tangent(t);
      t = t.mul(term(Term::kHalfDeviation));
      t = t.add(before(mixed(t)));
      t = t.mul(term(Term::kNewPairs));
      t = running(t, Term::kOldPairs);
    }
    return scaled(t).to(request_.dtype);
  }

  Tensor gradient(const Tensor& given) const {
    if (request_.term != Term::kStd || input_.scalar_type() != at::kDouble) {
      Tensor g = scaled(given.to(running_sum_dtype(input_)));
      return transposed(std::move(g));
    }
    // The reciprocal of a std that dies away would overflow, so each line's gradient is shrunk
    // meanwhile. A line with a huge std cannot afford that, and takes a tiny one for 0.
    const Tensor is_huge = term(Term::kStd).gt(0x1p500).any(request_.dim, /*keepdim=*/true);
    const Tensor unit = is_huge.to(at::kDouble).clamp_min(0x1p-200);
    Tensor g = over_std(given.to(at::kDouble).mul(unit), unit.mul(0x1p-900));
    return transposed(std::move(g)).div(unit);
  }

 private:
  // The steps of `tangent` before `scaled`, transposed and in reverse.
  Tensor transposed(Tensor g) const {
    if (request_.term == Term::kMean) {
      g = running_back(g, Term::kOldShare);
      g = g.mul(term(Term::kNewShare));
    } else if (request_.term == Term::kHalfDeviation) {
      g = deviation_gradient(only_for_numbers(input_, g));
    } else {
      g = running_back(g, Term::kOldPairs);
      g = g.mul(term(Term::kNewPairs));
      g = g.add(mixed(after(g)));
      g = g.mul(term(Term::kHalfDeviation));
      g = deviation_gradient(g);
    }
    return only_for_numbers(input_, g.to(input_.scalar_type()));
  }

  Tensor term(Term which) const {
    const EwmRequest other{which, request_.alpha, request_.dim, request_.min_count,
                           running_sum_dtype(input_)};
    return other.call(is_share(which) ? as_fixed(input_) : input_);
  }

  // The factor that is left at each output. A NaN has no derivative, nor has a std of 0.
  Tensor scaled(const Tensor& values) const {
    if (request_.term == Term::kHalfDeviation) {
      return values.mul(0.5);
    }
    if (request_.term == Term::kStd) {
      return over_std(values, 0);
    }
    const Tensor kept = only_for_numbers(request_.call(as_fixed(input_)), values);
    return request_.term == Term::kVar ? kept.mul(2) : kept;
  }

  template <class Bound>
  Tensor over_std(const Tensor& values, const Bound& flat_up_to) const {
    Tensor root = term(Term::kStd);
    const Tensor is_flat = root.gt(flat_up_to).logical_not();
    root = root.masked_fill(is_flat, 1);
    return zero_where(is_flat, values.div(root));
  }

  // What the values have added to a mean by the position before, and the transpose of that.
  Tensor before(const Tensor& values) const {
    return call_carry(values, term(Term::kOldShare), request_.dim, /*reverse=*/false);
  }
  Tensor after(const Tensor& values) const {
    return call_carry(values, term(Term::kOldShare), request_.dim, /*reverse=*/true);
  }

  // y = factor * y' + value, and its transpose.
  Tensor running(const Tensor& values, Term factor) const {
    const Tensor factors = term(factor);
    return values.addcmul(factors, call_carry(values, factors, request_.dim, /*reverse=*/false));
  }
  Tensor running_back(const Tensor& values, Term factor) const {
    const Tensor factors = term(factor);
    const Tensor later = call_carry(values.mul(factors), factors, request_.dim, /*reverse=*/true);
    return values.add(later);
  }

  Tensor mixed(Tensor values) const {
    values = values.mul(term(Term::kOldShare));
    return values.mul(term(Term::kNewShare));
  }

  Tensor deviation_tangent(const Tensor& tangent) const {
    const Tensor shares = tangent.mul(term(Term::kNewShare));
    return tangent.sub(before(shares));
  }
  Tensor deviation_gradient(const Tensor& grad) const {
    const Tensor later = after(grad);
    return grad.addcmul(later, term(Term::kNewShare), -1);
  }

  Tensor input_;
  EwmRequest request_;
};

constexpr int64_t kBands = 8;
// Below this size, more calls would cost more than the temporaries do.
constexpr int64_t kLeastBanded = int64_t{1} << 17;

// The longest other dim, if the gradient may be computed a band of it at a time. That keeps the
// float64 temporaries small.
std::optional<int64_t> dim_of_bands(const Tensor& input, const Tensor& grad, int64_t along) {
  if (!is_plain_cpu(input) || !is_plain_cpu(grad) || input.numel() < kLeastBanded) {
    return std::nullopt;
  }
  std::optional<int64_t> longest;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (dim != along && input.size(dim) > (longest ? input.size(*longest) : 1)) {
      longest = dim;
    }
  }
  return longest;
}

std::vector<Tensor> ewm_backward(const Call& call,
                                 const Tensor& grad,
                                 const std::vector<bool>& /*wanted*/) {
  const Tensor& input = call.tensors[0];
  const EwmRequest request = EwmRequest::of(call);
  if (is_share(request.term)) {
    return {Tensor()};
  }
  const std::optional<int64_t> dim = dim_of_bands(input, grad, request.dim);
  if (!dim) {
    return {Linearised(input, request).gradient(grad)};
  }
  const Tensor out = allocate_on_cpu(input.sizes(), input.scalar_type(), std::nullopt);
  const int64_t width = ceil_div(input.size(*dim), kBands);
  for (int64_t first = 0; first < input.size(*dim); first += width) {
    const auto band = [&](const Tensor& whole) { return whole.slice(*dim, first, first + width); };
    band(out).copy_(Linearised(as_contiguous(band(input)), request).gradient(band(grad)));
  }
  return {out};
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

constinit const Formula kEwmFormula = of_first_output<ewm_backward, ewm_forward>();
constinit const Formula kCarryFormula = of_first_output<carry_backward, carry_forward>();

}  // namespace evox_ops::ops
