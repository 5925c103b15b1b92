// ewm of lines that come in parts, one on each rank of a mesh. evox_ops/_ops/ewm/sharded.py moves
// the summaries, which only these operators can read.

#include <utility>

#include "ops/base/names.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/ewm/ewm.h"

namespace evox_ops::ops {
namespace {

// [parts, the input's other dims, words]
at::SymDimVector shape_of_summaries(c10::SymInt parts, const Tensor& input, int64_t dim) {
  at::SymDimVector shape{std::move(parts)};
  for (int64_t other = 0; other < input.dim(); ++other) {
    if (other != dim) {
      shape.push_back(input.sym_size(other));
    }
  }
  shape.emplace_back(kSummaryWords);
  return shape;
}

// There is one part, or none if the lines are empty.
Tensor summarise(const Tensor& input, double alpha, int64_t dim) {
  const auto request = EwmRequest::of(input, "std", alpha, dim, 0, at::kDouble);
  const c10::SymInt parts = input.dim() == 0 ? 1 : input.sym_size(request.dim).min(1);
  Tensor summaries = allocate_result(kEwm, shape_of_summaries(parts, input, request.dim),
                                     input.options().dtype(at::kLong));
  if (needs_values(summaries)) {
    const Tensor dense = request.as_scanned(input);
    EwmCall call = scan_of({Term::kStd, alpha}, dense, request.dim, /*reverse=*/false, {});
    call.summaries = as_output(summaries).data;
    OnDevice<EwmKernels>(kEwm, input.device())->scan(call);
  }
  return summaries;
}

Tensor resume(const Tensor& input,
              const Tensor& earlier,
              Name function,
              double alpha,
              int64_t dim,
              c10::SymInt min_count,
              at::ScalarType dtype) {
  const auto request = EwmRequest::of(input, function, alpha, dim, std::move(min_count), dtype);
  check_tensor(kEwm, {"earlier"}, earlier);
  const c10::SymInt parts = earlier.dim() == 0 ? 0 : earlier.sym_size(0);
  check_like(kEwm, {"earlier"}, earlier, {"summaries of input"},
             shape_of_summaries(parts, input, request.dim), input.device());
  check_dtype(kEwm, {"earlier"}, earlier, at::kLong);
  return request.compute_after(input.is_meta() ? earlier : as_contiguous(earlier), input);
}

// The formula of _ewm, which on DTensors reaches the rules of the operators that it calls.
Tensor gradient(const Tensor& input,
                const Tensor& grad,
                Name function,
                double alpha,
                int64_t dim,
                c10::SymInt min_count) {
  for (const auto& [name, tensor] : {std::pair("input", input), {"grad", grad}}) {
    check_tensor(kEwm, {name}, tensor);
    EVOX_CHECK(TypeError, tensor.is_floating_point(), kEwm, name, " has dtype ",
               dtype_name(tensor.scalar_type()), ", expected a floating-point one");
  }
  const auto request =
      EwmRequest::of(input, function, alpha, dim, std::move(min_count), grad.scalar_type());
  EVOX_CHECK(ValueError, !is_share(request.term), kEwm, "function is '", function,
             "', expected one that has a gradient");
  check_like(kEwm, {"grad"}, grad, {"input"}, input.sym_sizes(), input.device());
  return request.call_gradient(input, grad);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library, "_ewm_summary(Tensor input, float alpha, int dim) -> Tensor")
      .kernel(TORCH_FN(summarise))
      .without_derivative();
  Operator(library,
           "_ewm_after(Tensor input, Tensor earlier, str function, float alpha, int dim, "
           "SymInt min_count, ScalarType dtype) -> Tensor")
      .kernel(TORCH_FN(resume))
      .without_derivative();
  Operator(library,
           "_ewm_gradient(Tensor input, Tensor grad, str function, float alpha, int dim, "
           "SymInt min_count) -> Tensor")
      .composite(TORCH_FN(gradient))
      .batched_by_composite();
}

}  // namespace evox_ops::ops
