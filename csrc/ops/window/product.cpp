// Derivatives of window products, by way of products of jets (see core/window/product.h).
// The private operators take jets of shape [length, outer, size, inner], with windows along `size`.

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "core/window/kernels.h"
#include "ops/base/formula.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

using Geometry = c10::SymIntArrayRef;

constexpr Name kWindowProduct = "_window_product";

// Each order of derivative doubles a jet, and triples the cost of multiplying two.
constexpr int64_t kMaxJetLength = int64_t{1} << 16U;

// Returns the shape of the products.
at::SymDimVector check_product(const Tensor& x, Geometry geometry) {
  check_tensor(kWindowProduct, {"x"}, x);
  EVOX_CHECK(TypeError, x.scalar_type() == at::kFloat || x.scalar_type() == at::kDouble,
             kWindowProduct, "x has dtype ", dtype_name(x.scalar_type()),
             ", expected float32 or float64");
  EVOX_CHECK(
      ValueError,
      x.dim() == 4 && std::has_single_bit<uint64_t>(x.sym_size(0).guard_int(__FILE__, __LINE__)),
      kWindowProduct, "x has shape ", x.sym_sizes(), ", expected [2^k, outer, size, inner]");
  EVOX_CHECK(ValueError, x.sym_size(0) <= kMaxJetLength, kWindowProduct, "x has shape ",
             x.sym_sizes(),
             ", expected at most 2^16 coefficients, which hold derivatives of order 16");
  at::SymDimVector sizes(x.sym_sizes());
  sizes[2] = WindowShape(x.sym_sizes().slice(2, 1), geometry).out_sizes()[0];
  check_fits_memory(kWindowProduct, sizes, x.scalar_type());
  return sizes;
}

Tensor run_kernel(const Tensor& x, const Tensor& out_grad, Geometry geometry, Tensor out) {
  const WindowDim dim = WindowShape(x.sym_sizes().slice(2, 1), geometry).dims()[0];
  if (needs_values(out) && dim.out_size() > 0) {
    const Tensor dense = as_contiguous(x);
    const Tensor dense_grad = out_grad.defined() ? as_contiguous(out_grad) : Tensor();
    OnDevice<WindowKernels>(kWindowProduct, x.device())
        ->product({as_input(dense).dtype, x.size(0), x.size(1), dim.to_axis(), x.size(3),
                   as_input(dense).data, out_grad.defined() ? as_input(dense_grad).data : nullptr,
                   as_output(out).data});
  }
  return out;
}

Tensor product_by_kernel(const Tensor& x, Geometry geometry) {
  const at::SymDimVector sizes = check_product(x, geometry);
  return run_kernel(x, {}, geometry, allocate_result(kWindowProduct, sizes, x.options()));
}

Tensor gradient_by_kernel(const Tensor& x, const Tensor& grad, Geometry geometry) {
  const at::SymDimVector product_sizes = check_product(x, geometry);
  check_like(kWindowProduct, {"grad"}, grad, {"the products"}, product_sizes, x.device());
  check_dtype(kWindowProduct, {"grad"}, grad, x.scalar_type());
  const Tensor out = allocate_result(kWindowProduct, x.sym_sizes(), x.options());
  return out.is_meta() ? out : run_kernel(x, grad, geometry, out.zero_());
}

Tensor product(const Tensor& x, Geometry geometry) {
  static const auto kProduct = find_operator<decltype(product_by_kernel)>("_window_product");
  return kProduct.call(x, geometry);
}

Tensor gradient(const Tensor& x, const Tensor& grad, Geometry geometry) {
  static const auto kGradient =
      find_operator<decltype(gradient_by_kernel)>("_window_product_gradient");
  return kGradient.call(x, grad, geometry);
}

// Adds an infinitesimal: jets + tangent * epsilon.
Tensor extend(const Tensor& jets, const Tensor& tangent) {
  return at::cat({jets, tangent.defined() ? tangent : at::zeros_like(jets)});
}

// The part of extended jets that goes with epsilon.
Tensor tangent_part(const Tensor& jets) {
  return jets.slice_symint(0, jets.sym_size(0) / 2);
}

// Multiplying by a jet has, as its transpose, the same between two reversals of the coefficients.
Tensor reversed(const Tensor& jets) {
  return jets.flip(0);
}

std::vector<Tensor> product_backward(const Call& call,
                                     const Tensor& grad,
                                     const std::vector<bool>& /*wanted*/) {
  return {reversed(gradient(call.tensors[0], reversed(grad), call.options[0].toSymIntVector()))};
}

Tensor product_forward(const Call& call, const std::vector<Tensor>& tangents) {
  return tangent_part(
      product(extend(call.tensors[0], tangents[0]), call.options[0].toSymIntVector()));
}

// The gradient is linear in `grad`, and its derivative by `x` is a Hessian, which is symmetric.
std::vector<Tensor> gradient_backward(const Call& call,
                                      const Tensor& grad,
                                      const std::vector<bool>& wanted) {
  const auto geometry = call.options[0].toSymIntVector();
  const Tensor x = extend(call.tensors[0], reversed(grad));
  return {wanted[0] ? reversed(tangent_part(gradient(x, extend(call.tensors[1], {}), geometry)))
                    : Tensor(),
          wanted[1] ? reversed(tangent_part(product(x, geometry))) : Tensor()};
}

Tensor gradient_forward(const Call& call, const std::vector<Tensor>& tangents) {
  return tangent_part(gradient(extend(call.tensors[0], tangents[0]),
                               extend(call.tensors[1], tangents[1]),
                               call.options[0].toSymIntVector()));
}

constexpr Formula kProductFormula = of_first_output<product_backward, product_forward>();
constexpr Formula kGradientFormula = of_first_output<gradient_backward, gradient_forward>();

// One dim of a window, applied to jets that have a dim for their coefficients and then the
// window's.
struct Step {
  size_t dim;
  WindowDim window;

  std::vector<c10::SymInt> geometry() const {
    return WindowShape({window}).packed();
  }

  Tensor as_lines(const Tensor& jets) const {
    const c10::SymIntArrayRef sizes = jets.sym_sizes();
    return jets.reshape_symint({sizes[0], c10::multiply_integers(sizes.slice(1, dim)),
                                sizes[dim + 1], c10::multiply_integers(sizes.slice(dim + 2))});
  }

  Tensor apply(const Tensor& jets) const {
    at::SymDimVector sizes(jets.sym_sizes());
    sizes[dim + 1] = window.out_size();
    return product(as_lines(jets), geometry()).view_symint(sizes);
  }
};

// The dims that shrink go first, so no intermediate exceeds both the input and the output.
std::vector<Step> steps_of(const WindowShape& shape) {
  std::vector<Step> steps;
  for (size_t dim = 0; dim < shape.dims().size(); ++dim) {
    if (!shape.dims()[dim].is_identity()) {
      steps.push_back({dim, shape.dims()[dim]});
    }
  }
  std::partition(steps.begin(), steps.end(), [](const Step& step) {
    return TORCH_GUARD_OR_TRUE(step.window.out_size().sym_le(step.window.size));
  });
  return steps;
}

}  // namespace

Tensor window_product_tangent(const Tensor& x, const Tensor& tangent, const WindowShape& shape) {
  Tensor jets = at::stack({x, tangent});
  for (const Step& step : steps_of(shape)) {
    jets = step.apply(jets);
  }
  return jets.select(0, 1);
}

Tensor window_product_gradient(const Tensor& x, const Tensor& grad, const WindowShape& shape) {
  const std::vector<Step> steps = steps_of(shape);
  std::vector<Tensor> inputs{x.unsqueeze(0)};
  for (size_t i = 0; i + 1 < steps.size(); ++i) {
    inputs.push_back(steps[i].apply(inputs[i]));
  }
  Tensor result = grad.unsqueeze(0);
  for (size_t i = steps.size(); i-- > 0;) {
    const Step& step = steps[i];
    result = gradient(step.as_lines(inputs[i]), step.as_lines(result), step.geometry())
                 .view_symint(inputs[i].sym_sizes());
  }
  return result.squeeze(0);
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library, "_window_product(Tensor x, SymInt[] geometry) -> Tensor")
      .kernel(TORCH_FN(product_by_kernel))
      .autograd(Boxed<differentiate<kProductFormula>>{});
  Operator(library, "_window_product_gradient(Tensor x, Tensor grad, SymInt[] geometry) -> Tensor")
      .kernel(TORCH_FN(gradient_by_kernel))
      .autograd(Boxed<differentiate<kGradientFormula>>{});
}

}  // namespace evox_ops::ops
