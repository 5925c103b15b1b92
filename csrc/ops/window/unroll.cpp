// A small window as ATen operators on shifted slices, which a compiler fuses with their neighbours.

#include <ATen/OpMathType.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "ops/base/promotion.h"
#include "ops/base/tensors.h"
#include "ops/elementwise/elementwise.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

constexpr int64_t kMaxPositions = 9;
// Padding is stored unless the compiler fuses it, so there must be little.
constexpr int64_t kMaxPad = 64;

at::Scalar identity_of(Computation computation, at::ScalarType dtype) {
  if (dtype == at::kBool) {
    return computation == Computation::kAnd;
  }
  const DType accumulator = arithmetic_dtype(to_dtype(dtype).value_or(DType::kFloat64));
  return visit_row(computation, [&]<class R>(ComputationRow<R>) {
    const auto identity = []<class T>() { return at::Scalar(R::template identity<T>().value); };
    return is_floating(accumulator) ? identity.template operator()<double>()
                                    : visit_integer(accumulator, identity);
  });
}

Tensor combine(Computation computation, const Tensor& a, const Tensor& b) {
  switch (computation) {
    case Computation::kAdd:
      return a.add(b);
    case Computation::kMul:
      return a.mul(b);
    case Computation::kMax:
      return where_or_nan(a.ge(b), a, a, b);
    case Computation::kMin:
      return where_or_nan(a.le(b), a, a, b);
    case Computation::kFMax:
      return where_or_nan(a.ge(b), b, a, b);
    case Computation::kFMin:
      return where_or_nan(a.le(b), b, a, b);
    case Computation::kAnd:
      return a.bitwise_and(b);
    case Computation::kOr:
      return a.bitwise_or(b);
    case Computation::kXor:
      return a.bitwise_xor(b);
    case Computation::kLogAddExp:
      break;
  }
  C10_THROW_ERROR(Error, "evox_ops.reduce_window: this computation is never unrolled");
}

// ONNX's optimisers drop the addition of a constant that is near 0, and a factor that is near 1.
bool may_pass_for_identity(const std::optional<at::Scalar>& init,
                           Computation computation,
                           at::ScalarType dtype) {
  if (!at::isFloatingType(dtype) ||
      (computation != Computation::kAdd && computation != Computation::kMul)) {
    return false;
  }
  if (!init || init->isSymbolic()) {
    return true;
  }
  constexpr double kNear = 1e-3;
  const double gap = std::abs(init->toDouble() - identity_of(computation, dtype).toDouble());
  return gap > 0 && gap < kNear;
}

}  // namespace

bool should_unroll(const Tensor& operand,
                   const Tensor& init,
                   Computation computation,
                   const WindowShape& shape) {
  // torch.logaddexp's derivative is wrong at infinities. A product's would spread the NaN of a
  // window that the loss does not use.
  const bool needs_own_derivative =
      computation == Computation::kLogAddExp ||
      (computation == Computation::kMul && c10::GradMode::is_enabled() &&
       (operand.requires_grad() || init.requires_grad()));
  // In eager, the kernel is faster even with a derivative.
  if (!is_captured(operand) || needs_own_derivative) {
    return false;
  }
  // Slicing by a symbolic geometry would tie the graph to its values. The kernel takes any.
  const auto is_at_most = [](const c10::SymInt& number, int64_t limit) {
    const std::optional<int64_t> value = number.maybe_as_int();
    return value && *value <= limit;
  };
  c10::SymInt positions = 1;
  return std::all_of(shape.dims().begin(), shape.dims().end(), [&](const WindowDim& dim) {
    if (!is_at_most(dim.window, kMaxPositions)) {
      return false;
    }
    positions *= dim.window;
    return is_at_most(positions, kMaxPositions) && is_at_most(dim.base_dilation, 1) &&
           dim.stride.maybe_as_int() && dim.window_dilation.maybe_as_int() &&
           is_at_most(dim.low, kMaxPad) && is_at_most(dim.high, kMaxPad) &&
           TORCH_GUARD_OR_FALSE(dim.out_size().sym_gt(0)) &&
           TORCH_GUARD_OR_FALSE(dim.size.sym_gt(0));
  });
}

Tensor unroll(const Tensor& operand,
              const Tensor& init,
              const std::optional<at::Scalar>& number,
              Computation computation,
              const WindowShape& shape) {
  const at::ScalarType dtype = operand.scalar_type();
  const at::ScalarType accumulator = operand.is_floating_point() ? at::toOpMathType(dtype) : dtype;
  std::vector<c10::SymInt> pads;
  for (const WindowDim& dim : shape.dims()) {
    pads.insert(pads.begin(), {dim.low.max(0), dim.high.max(0)});
  }
  Tensor padded = operand.to(accumulator);
  if (!std::all_of(pads.begin(), pads.end(),
                   [](const auto& pad) { return pad.maybe_as_int() == 0; })) {
    padded = at::constant_pad_nd_symint(padded, pads, identity_of(computation, dtype));
  }

  // One view per window position, in row-major order.
  std::vector<Tensor> views{padded};
  for (int64_t d = 0; d < operand.dim(); ++d) {
    const WindowDim& dim = shape.dims()[d];
    const int64_t window = dim.window.guard_int(__FILE__, __LINE__);
    const c10::SymInt span = (dim.out_size() - 1) * dim.stride + 1;
    const c10::SymInt step = TORCH_GUARD_OR_FALSE(dim.stride.sym_gt(span)) ? 1 : dim.stride;
    for (const Tensor& view : std::exchange(views, {})) {
      for (int64_t k = 0; k < window; ++k) {
        const c10::SymInt start = (-dim.low).max(0) + dim.window_dilation * k;
        views.push_back(dim.is_identity() ? view : view.slice_symint(d, start, start + span, step));
      }
    }
  }
  Tensor result = init.to(accumulator);
  if (may_pass_for_identity(number, computation, dtype)) {
    // To an optimiser it now depends on the data.
    result = at::where(views[0].ne(views[0]), result, result);
  }
  for (const Tensor& view : views) {
    result = combine(computation, result, view);
  }
  return result.to(dtype);
}

}  // namespace evox_ops::ops
