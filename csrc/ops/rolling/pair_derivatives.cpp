// The derivatives of rolling_pair. Plain gradients have a kernel (core/pair/gradient.h), and the
// rest are built from those of rolling's var and std.
//
// A window's derivative by x[i] or y[i] is a sum of terms weight * (z[i] - mean of z), where z is x
// or y. So is that of the var or std of z, which is accurate under any level and has every order.
// Terms go through std where they can: their weights then have the size of the derivative itself,
// and leave the range only if that does.

#include <ATen/OpMathType.h>

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "core/rolling/kernels.h"
#include "ops/base/devices.h"
#include "ops/base/promotion.h"
#include "ops/base/tensors.h"
#include "ops/reduce/reduce.h"
#include "ops/rolling/pair.h"

namespace evox_ops::ops {
namespace {

// The derivative of one operand's var or std, times a weight for each window.
struct PairTerm {
  Statistic spread;
  size_t operand;
  std::function<Tensor(const Tensor&)> weighted;
};

// Float32 if that holds both operands, but only for cov. The terms of the others cancel as the
// pairs near a line, as they do beside a shared outlier.
at::ScalarType working_dtype_of_pair(const Call& call, PairStatistic statistic) {
  const auto fits = [](const Tensor& x) {
    return x.scalar_type() == at::kFloat || x.element_size() <= 2;
  };
  if (!fits(call.tensors[0]) || !fits(call.tensors[1])) {
    return at::kDouble;
  }
  return statistic == PairStatistic::kCov ? at::kFloat : running_sum_dtype(call.tensors[0]);
}

class PairDerivative {
 public:
  explicit PairDerivative(const Call& call)
      : request_(PairRequest::of(call)),
        dtype_(working_dtype_of_pair(call, request_.statistic)),
        variance_(RollingRequest::of(request_.sizes,
                                     "var",
                                     request_.dim,
                                     request_.geometry(),
                                     request_.min_count,
                                     is_cov() ? request_.correction : 0)),
        operands_(paired_numbers(call)) {
    const Tensor result = request_.call(operands_[0], operands_[1]);
    if (is_cov()) {
      is_void_ = result.isnan();
      return;
    }
    const RollingRequest deviation = variance_.with(Statistic::kStd);
    spreads_ = {deviation.call(operands_[0]), deviation.call(operands_[1])};
    is_void_ = result.isfinite().logical_not().logical_or(spreads_[0].eq(0));
    if (request_.statistic == PairStatistic::kCorr) {
      is_void_ = is_void_.logical_or(spreads_[1].eq(0));
    }
    result_ = zero_where(is_void_, result);
    for (Tensor& spread : spreads_) {
      spread = spread.masked_fill(is_void_, 1);
    }
  }

  Tensor gradient(size_t operand, const Tensor& grad) const {
    return sum_of_terms(operand, [&](const PairTerm& term) {
      return spread_gradient(variance_.with(term.spread), operands_.at(term.operand),
                             term.weighted(zero_where(is_void_, grad.to(dtype_))));
    });
  }

  Tensor tangent(size_t operand, const Tensor& tangent) const {
    const Tensor along = tangent.to(dtype_).expand_symint(request_.sizes);
    return sum_of_terms(operand, [&](const PairTerm& term) {
      return term.weighted(zero_where(is_void_, spread_tangent(variance_.with(term.spread),
                                                               operands_.at(term.operand), along)));
    });
  }

 private:
  bool is_cov() const {
    return request_.statistic == PairStatistic::kCov;
  }

  // Each operand, with NaN wherever either has one.
  std::array<Tensor, 2> paired_numbers(const Call& call) const {
    const auto converted = [&](const Tensor& x) {
      return request_.without_level(with_plain_bools(x)).to(dtype_);
    };
    const Tensor x = converted(call.tensors[0]);
    const Tensor y = converted(call.tensors[1]);
    const Tensor is_gap = x.isnan().logical_or(y.isnan());
    return {x.masked_fill(is_gap, kNan<double>), y.masked_fill(is_gap, kNan<double>)};
  }

  template <class Evaluate>
  Tensor sum_of_terms(size_t operand, const Evaluate& evaluate) const {
    Tensor sum;
    for (const PairTerm& term : terms_of(operand)) {
      sum = sum.defined() ? sum.add(evaluate(term)) : evaluate(term);
    }
    return sum;
  }

  std::vector<PairTerm> terms_of(size_t own) const {
    using enum Statistic;
    const size_t other = 1 - own;
    switch (request_.statistic) {
      case PairStatistic::kCov:
        return {{kVar, other, [](const Tensor& w) { return w.mul(0.5); }}};
      case PairStatistic::kCorr:
        return {{kStd, other, [this, own](const Tensor& w) { return w.div(spreads_.at(own)); }},
                {kStd, own, [this, own](const Tensor& w) {
                   return w.mul(result_).div(spreads_.at(own)).neg();
                 }}};
      case PairStatistic::kSlope:
        break;
    }
    const auto per_x = [this](const Tensor& w) { return w.div(spreads_[0]); };
    if (own == 1) {
      return {{kStd, 0, per_x}};
    }
    std::vector<PairTerm> terms{
        {kStd, 0, [this, per_x](const Tensor& w) { return per_x(w).mul(result_).mul(-2); }},
        {kStd, 1, [this, per_x](const Tensor& w) { return per_x(per_x(w).mul(spreads_[1])); }}};
    // Where y is constant the last term is 0, but its derivative by y is not, and std has none.
    if (!is_plain_anywhere(operands_[1])) {
      terms.push_back({kVar, 1, [this, per_x](const Tensor& w) {
                         return per_x(per_x(zero_where(spreads_[1].ne(0), w)))
                             .nan_to_num(kNan<double>)
                             .mul(0.5);
                       }});
    }
    return terms;
  }

  PairRequest request_;
  at::ScalarType dtype_;
  RollingRequest variance_;
  std::array<Tensor, 2> operands_;
  Tensor is_void_;  // the windows that pass nothing on
  // Not for cov.
  Tensor result_;
  std::array<Tensor, 2> spreads_;
};

// In the broadcast shape. There are none if the tensors are not plain, or the kernel declines.
std::vector<Tensor> gradients_by_kernel(const Call& call,
                                        const Tensor& grad,
                                        const std::vector<bool>& wanted) {
  const Tensor& x = call.tensors[0];
  const Tensor& y = call.tensors[1];
  if (!(x.is_cpu() || x.is_cuda()) || !is_plain_anywhere(x) || !is_plain_anywhere(y) ||
      !is_plain_anywhere(grad) || x.numel() == 0 || y.numel() == 0 || grad.numel() == 0) {
    return {};
  }
  const PairRequest request = PairRequest::of(call);
  std::array<Tensor, 2> operands;
  std::vector<Tensor> gradients(2);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor& given = call.tensors[i];
    operands.at(i) = as_contiguous(request.without_level(given).expand_symint(request.sizes));
    if (wanted[i]) {
      // The terms of a sum must not be rounded to 16 bits.
      const bool is_summed = given.numel() < operands.at(i).numel();
      const at::ScalarType dtype =
          is_summed ? at::toOpMathType(given.scalar_type()) : given.scalar_type();
      gradients[i] = allocate_result(kRollingPair, request.sizes, given.options().dtype(dtype));
    }
  }
  const Tensor dense_grad = as_contiguous(grad);
  const bool is_done =
      OnDevice<RollingKernels>(kRollingPair, x.device())
          ->spread_gradient({{Statistic::kVar, request.min_count.expect_int(), request.correction},
                             request.to_pass(),
                             as_dense(dense_grad),
                             {as_dense(operands[0]), as_dense(operands[1])},
                             {as_dense_output(gradients[0]), as_dense_output(gradients[1])},
                             request.statistic});
  return is_done ? gradients : std::vector<Tensor>();
}

std::vector<Tensor> pair_backward(const Call& call,
                                  const Tensor& grad,
                                  const std::vector<bool>& wanted) {
  std::vector<Tensor> gradients = gradients_by_kernel(call, grad, wanted);
  const auto formula = gradients.empty() ? std::optional<PairDerivative>(call) : std::nullopt;
  gradients.resize(2);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (wanted[i]) {
      gradients[i] =
          sum_to_shape(formula ? formula->gradient(i, grad) : gradients[i], call.shapes[i])
              .to(call.tensors[i].scalar_type());
    }
  }
  return gradients;
}

Tensor pair_forward(const Call& call, const std::vector<Tensor>& tangents) {
  const PairDerivative derivative(call);
  Tensor sum;
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (tangents[i].defined()) {
      const Tensor part = derivative.tangent(i, tangents[i]);
      sum = sum.defined() ? sum.add(part) : part;
    }
  }
  return sum.to(c10::promoteTypes(call.tensors[0].scalar_type(), call.tensors[1].scalar_type()));
}

}  // namespace

constinit const Formula kRollingPairFormula = of_first_output<pair_backward, pair_forward>();

}  // namespace evox_ops::ops
