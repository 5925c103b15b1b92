// The derivatives of the private window operators. A gradient flows back through the
// transposed windows, so it costs about what the result did.

#include <ATen/ops/ones_like.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

#include <numeric>
#include <vector>

#include "ops/base/tensors.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reduce/reduce.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

// A call of _reduce_window or _window_select.
struct Fold {
  Tensor operand;
  Tensor init;
  Tensor kept_picks;
  int64_t init_rank;
  Computation computation;
  WindowShape shape;

  explicit Fold(const Call& call)
      : operand(call.tensors[0]),
        init(call.tensors[1]),
        kept_picks(call.outputs.size() > 1 ? call.outputs[1] : Tensor()),
        init_rank(std::ssize(call.shapes[1])),
        computation(parse_computation(call.options[0].toStringView())),
        shape(call.shapes[0], c10::SymIntArrayRef(call.options[1].toSymIntVector())) {}

  // A tensor like the init value, made to broadcast to the result.
  Tensor broadcast(Tensor like_init) const {
    while (init_rank > 0 && like_init.dim() < std::ssize(shape.dims())) {
      like_init = like_init.unsqueeze(-1);
    }
    return like_init;
  }

  // The transpose of `broadcast`.
  Tensor collect(const Tensor& like_result) const {
    at::DimVector dims(like_result.dim() - init_rank);
    std::iota(dims.begin(), dims.end(), init_rank);
    return drop_dims(call_reduce(like_result, Reduction::kSum, dims), dims);
  }

  Tensor products() const {
    const Tensor x = widened(operand);
    return call_reduce_window(x, x.new_ones({}), Computation::kMul, shape);
  }

  // A window that the loss does not use has the gradient 0, which times what is not finite is NaN.
  // So the elements that lie only in such windows, with such results, become 1, for every order.
  Fold without_spoilt_windows(const Tensor& grad) const {
    Fold fold = *this;
    if (!is_known_free_of_zeros(grad)) {
      const Tensor results =
          call_reduce_window(operand.detach(), init.detach(), computation, shape);
      const Tensor matters = grad.ne(0).logical_or(results.isfinite());
      const Tensor is_held =
          call_reduce_window(matters, matters.new_zeros({}), Computation::kOr, shape.transposed());
      fold.operand = call_switch(is_held, {operand.new_ones({}), operand});
    }
    return fold;
  }

  Tensor picks() const {
    return kept_picks.defined() ? kept_picks : call_window_picks(operand, init, computation, shape);
  }
};

// The softmax of each window: an element's weight is e^(element - top) * scale.
struct Softmax {
  Tensor x;
  Tensor top;
  Tensor scale;
  Tensor init_weight;

  explicit Softmax(const Fold& fold) : x(widened(fold.operand)) {
    const Tensor init = widened(fold.init);
    top = call_reduce_window(as_fixed(x), init.detach(), Computation::kMax, fold.shape);
    const Tensor start = fold.broadcast(init);
    const Tensor init_power =
        start.sub(top).masked_fill(start.eq(top).logical_and(top.isinf()), 0).exp();
    const Tensor total = call_window_exp_sums(x, at::ones_like(x), top, fold.shape).add(init_power);
    scale = total.reciprocal().masked_fill(top.eq(kLowest<double>), 0);
    init_weight = init_power.mul(scale);
  }
};

// e^(a - b) is also e^(-b - -a), so the transpose of the sums is such a sum too.
Tensor transposed_exp_sums(const Tensor& exponents,
                           const Tensor& grad,
                           const Tensor& shifts,
                           const WindowShape& shape) {
  return call_window_exp_sums(shifts.neg(), grad, exponents.neg(), shape.transposed());
}

// `values`, but `filler` for the unused windows where they are not finite.
Tensor harmless(const Tensor& values, const Tensor& grad, double filler) {
  return is_known_free_of_zeros(grad)
             ? values
             : values.masked_fill(grad.eq(0).logical_and(values.isfinite().logical_not()), filler);
}

std::vector<Tensor> backward(const Call& call,
                             const Tensor& grad,
                             const std::vector<bool>& wanted) {
  const Fold fold(call);
  const auto gradients = [&](const auto& of_operand, const auto& of_broadcast_init) {
    return std::vector{
        wanted[0] ? of_operand().to(grad.scalar_type()) : Tensor(),
        wanted[1] ? fold.collect(of_broadcast_init()).to(grad.scalar_type()) : Tensor()};
  };
  switch (fold.computation) {
    case Computation::kAdd:
      return gradients(
          [&] {
            return call_reduce_window(grad, grad.new_zeros({}), Computation::kAdd,
                                      fold.shape.transposed());
          },
          [&] { return grad; });
    case Computation::kMul: {
      const Fold used = fold.without_spoilt_windows(grad);
      const at::ScalarType dtype = dtype_of_chains(grad, fold.shape);
      const Tensor wide = grad.to(dtype);
      return gradients(
          [&] {
            return window_product_gradient(
                used.operand.to(dtype), wide.mul(fold.broadcast(fold.init.to(dtype))), fold.shape);
          },
          [&] { return wide.mul(harmless(used.products(), grad, 0)); });
    }
    case Computation::kLogAddExp: {
      const Tensor wide = widened(grad);
      const Softmax softmax(fold.without_spoilt_windows(grad));
      return gradients(
          [&] {
            return transposed_exp_sums(softmax.x, wide.mul(harmless(softmax.scale, grad, 0)),
                                       harmless(softmax.top, grad, kHighest<double>), fold.shape);
          },
          [&] { return wide.mul(harmless(softmax.init_weight, grad, 0)); });
    }
    case Computation::kMax:
    case Computation::kMin:
    case Computation::kFMax:
    case Computation::kFMin: {
      const Tensor picks = fold.picks();
      return gradients([&] { return pass_to_picks(grad, picks, fold.shape); },
                       [&] { return grad.masked_fill(picks.ge(0), 0); });
    }
    case Computation::kAnd:
    case Computation::kOr:
    case Computation::kXor:
      break;
  }
  C10_THROW_ERROR(Error, "evox_ops.reduce_window: bits have no derivative");
}

Tensor forward(const Call& call, const std::vector<Tensor>& tangents) {
  const Fold fold(call);
  const Tensor tangent = tangents[0].defined() ? tangents[0] : at::zeros_like(fold.operand);
  const Tensor init_tangent = tangents[1].defined() ? tangents[1] : at::zeros_like(fold.init);
  const auto with_init_term = [&](const Tensor& result, const auto& weight) {
    return (tangents[1].defined() ? result.add(weight().mul(fold.broadcast(widened(init_tangent))))
                                  : result)
        .to(tangent.scalar_type());
  };
  switch (fold.computation) {
    case Computation::kAdd:
      return call_reduce_window(tangent, init_tangent, Computation::kAdd, fold.shape);
    case Computation::kMul:
      return with_init_term(
          window_product_tangent(widened(fold.operand), widened(tangent), fold.shape)
              .mul(fold.broadcast(widened(fold.init))),
          [&] { return fold.products(); });
    case Computation::kLogAddExp: {
      const Softmax softmax(fold);
      return with_init_term(
          call_window_exp_sums(softmax.x, widened(tangent), softmax.top, fold.shape)
              .mul(softmax.scale),
          [&] { return softmax.init_weight; });
    }
    case Computation::kMax:
    case Computation::kMin:
    case Computation::kFMax:
    case Computation::kFMin: {
      const Tensor picks = fold.picks();
      return at::where(picks.ge(0), take_picks(tangent, picks), fold.broadcast(init_tangent));
    }
    case Computation::kAnd:
    case Computation::kOr:
    case Computation::kXor:
      break;
  }
  C10_THROW_ERROR(Error, "evox_ops.reduce_window: bits have no derivative");
}

bool is_picks(const Call& /*call*/, size_t index) {
  return index == 1;
}

bool reads_tensor(const Call& call, size_t /*index*/) {
  return parse_computation(call.options[0].toStringView()) != Computation::kAdd;
}

// A call of _window_exp_sums.
struct ExpSums {
  Tensor exponents;
  Tensor weights;
  Tensor shifts;
  WindowShape shape;

  explicit ExpSums(const Call& call)
      : exponents(call.tensors[0]),
        weights(call.tensors[1]),
        shifts(call.tensors[2]),
        shape(call.shapes[0], c10::SymIntArrayRef(call.options[0].toSymIntVector())) {}

  Tensor with_weights(const Tensor& other) const {
    return call_window_exp_sums(exponents, other, shifts, shape);
  }
};

std::vector<Tensor> exp_sums_backward(const Call& call,
                                      const Tensor& grad,
                                      const std::vector<bool>& wanted) {
  const ExpSums sums(call);
  const Tensor of_weights = transposed_exp_sums(sums.exponents, grad, sums.shifts, sums.shape);
  return {wanted[0] ? of_weights.mul(sums.weights) : Tensor(), of_weights,
          wanted[2] ? sums.with_weights(sums.weights).mul(grad).neg() : Tensor()};
}

Tensor exp_sums_forward(const Call& call, const std::vector<Tensor>& tangents) {
  const ExpSums sums(call);
  Tensor weights = tangents[1].defined() ? tangents[1] : at::zeros_like(sums.weights);
  if (tangents[0].defined()) {
    weights = weights.add(sums.weights.mul(tangents[0]));
  }
  const Tensor result = sums.with_weights(weights);
  return tangents[2].defined() ? result.sub(sums.with_weights(sums.weights).mul(tangents[2]))
                               : result;
}

}  // namespace

constinit const Formula kReduceWindowFormula = of_first_output<backward, forward>(reads_tensor);
constinit const Formula kWindowSelectFormula =
    of_first_output<backward, forward>(reads_none, is_picks);
constinit const Formula kExpSumsFormula = of_first_output<exp_sums_backward, exp_sums_forward>();

}  // namespace evox_ops::ops
