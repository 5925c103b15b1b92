#include <ATen/OpMathType.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "ops/base/tensors.h"
#include "ops/reduce/request.h"

namespace evox_ops::ops {
namespace {

Tensor per_slice(const Request& request, Reduction reduction, const Tensor& x) {
  return std::get<0>(run_kernel(request.with(reduction), x, Wanted::kValues));
}

template <class Predicate>
bool holds_for_all(const Tensor& results, const Predicate& predicate) {
  const auto check = [&]<class T>(const T* data) {
    return std::ranges::all_of(std::span(data, results.numel()), predicate);
  };
  return results.scalar_type() == at::kFloat ? check(results.const_data_ptr<float>())
                                             : check(results.const_data_ptr<double>());
}

// Undefined unless dividing by each of them keeps every digit.
Tensor normal_norms(const Request& request, const Tensor& x) {
  const Tensor norms = per_slice(request, Reduction::kL2, x);
  return holds_for_all(norms, [](auto norm) { return std::isnormal(norm); }) ? norms : Tensor();
}

// x minus its mean, and then minus what rounding took from that. Undefined if it overflows.
Tensor deviations_in_range(const Request& request, const Tensor& x) {
  const Tensor distances = x.sub(per_slice(request, Reduction::kAverage, x));
  const Tensor means = per_slice(request, Reduction::kAverage, distances);
  return holds_for_all(means, [](auto mean) { return std::isfinite(mean); }) ? distances.sub_(means)
                                                                             : Tensor();
}

// Sums of 16-bit elements round once more than widened ones would, and need no copy of the input.
// Undefined if one overflows.
Tensor over_sums(const Request& request, const Tensor& input, const Tensor& grad) {
  const Tensor sums = per_slice(request, Reduction::kSum, input).to(grad.scalar_type());
  return holds_for_all(sums, [](auto sum) { return std::isfinite(sum); }) ? grad.div(sums)
                                                                          : Tensor();
}

}  // namespace

Tensor gradient_of_plain(const Request& request, const Tensor& input, const Tensor& result_grad) {
  const Reduction reduction = request.reduction;
  const bool is_norm = reduction == Reduction::kL2;
  const bool is_log_sum = reduction == Reduction::kLogSum;
  if ((!is_norm && !is_log_sum && traits_of(reduction).flag != Flag::kSpread) ||
      request.skips_nan || !is_plain_cpu(input) || !is_plain_cpu(result_grad) ||
      input.numel() == 0) {
    return {};
  }
  const at::ScalarType dtype = at::toOpMathType(input.scalar_type());
  const Tensor grad = result_grad.to(dtype);
  if (is_log_sum) {
    return over_sums(request, input, grad);
  }
  const Tensor x = input.to(dtype);
  if (is_norm) {
    const Tensor norms = normal_norms(request, x);
    return norms.defined() ? (x.is_same(input) ? x.div(norms) : x.div_(norms)).mul_(grad)
                           : Tensor();
  }
  const int64_t count = x.numel() / grad.numel();
  const double freedom = static_cast<double>(count) - request.correction;
  if (freedom <= 0) {
    return {};
  }
  const Tensor deviations = deviations_in_range(request, x);
  if (!deviations.defined()) {
    return {};
  }
  if (reduction == Reduction::kVar) {
    return deviations.mul_(grad.div(freedom / 2));
  }
  const Tensor norms = normal_norms(request, deviations);
  return norms.defined() ? deviations.div_(norms).mul_(grad.div(std::sqrt(freedom))) : Tensor();
}

}  // namespace evox_ops::ops
