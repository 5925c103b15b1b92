// The derivatives of _reduce. A selection passes its pick's derivative on. Every other reduction
// weights each element's.

#include <ATen/OpMathType.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/scalar_tensor.h>

#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "core/reduce/reduction.h"
#include "ops/base/tensors.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/passing.h"
#include "ops/reduce/request.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

struct Reduced {
  Reduction reduction;
  at::DimVector dims;
  double correction;
  bool skips_nan;
  bool keeps_dims;
  c10::SymIntArrayRef shape;

  explicit Reduced(const Call& call)
      : reduction(parse_reduction(call.options[0].toStringView())),
        dims(call.options[1].toDimVector()),
        correction(call.options[2].toDouble()),
        skips_nan(call.options[3].toBool()),
        keeps_dims(call.options.size() < 5 || call.options[4].toBool()),
        shape(call.shapes[0]) {}

  Tensor with_dims(Tensor like_result) const {
    for (size_t i = 0; !keeps_dims && i < dims.size(); ++i) {
      like_result = like_result.unsqueeze(dims[i]);
    }
    return like_result;
  }

  Tensor apply(Reduction function, const Tensor& tensor) const {
    return call_reduce(tensor, function, dims);
  }
  Tensor apply_to_numbers(Reduction function, const Tensor& x) const {
    return call_reduce(x, function, dims, 1, skips_nan);
  }

  // 0 for the elements of `input` that are skipped.
  Tensor without_skipped(const Tensor& input, const Tensor& like_input) const {
    return skips_nan ? only_for_numbers(input, like_input) : like_input;
  }

  // How many elements of each slice are not skipped, in float32 or wider.
  const Tensor& numbers_in(const Tensor& x) const {
    if (!numbers_.defined()) {
      const at::ScalarType dtype = at::toOpMathType(x.scalar_type());
      numbers_ = skips_nan ? apply(Reduction::kSum, x.eq(x)).to(dtype)
                           : at::scalar_tensor(count(), x.options().dtype(dtype));
    }
    return numbers_;
  }

  // That less the correction, which float32 could round by all of the difference.
  Tensor freedom_in(const Tensor& x) const {
    const double whole = std::round(correction);
    const Tensor freedom = numbers_in(x).sub(whole);
    return whole == correction ? freedom : freedom.sub(correction - whole);
  }

  Tensor picks(const Tensor& input) const {
    return apply_to_numbers(reduction == Reduction::kMax ? Reduction::kArgMax : Reduction::kArgMin,
                            input);
  }

  // Where each element's place in its slice is not the slice's index. Vectors hold more of int32.
  Tensor is_not_at(const Tensor& indices) const {
    at::SymDimVector sizes(shape.size(), 1);
    for (const int64_t dim : dims) {
      sizes[dim] = shape[dim];
    }
    const bool is_short = TORCH_STATICALLY_KNOWN_TRUE(count().sym_le(kHighest<int32_t>));
    const Tensor narrow = indices.to(is_short ? at::kInt : at::kLong);
    return at::arange(count(), narrow.options()).view_symint(sizes).ne(narrow);
  }

  c10::SymInt count() const {
    c10::SymInt product = 1;
    for (const int64_t dim : dims) {
      product *= shape[dim];
    }
    return product;
  }

 private:
  mutable Tensor numbers_;
};

// In float64, sums of float32 and of its squares keep their range and digits with no pass to find
// a scale. A compiler converts in registers, where eager would copy.
bool widens_for_free(const Reduced& reduced, const Tensor& x) {
  return x.scalar_type() == at::kFloat && (x.is_cpu() || x.is_cuda()) && !reduced.dims.empty() &&
         is_captured(x);
}

Tensor wide_direction(const Reduced& reduced, const Tensor& wide, const Tensor& factor) {
  const Tensor squares = wide.mul(wide).sum(reduced.dims, /*keepdim=*/true);
  const Tensor inverse = squares.masked_fill(squares.eq(0), kHighest<double>).rsqrt();
  return wide.mul(inverse.mul(factor)).to(at::kFloat);
}

// factor * x / |x|, and 0 at 0. Dividing by a rough norm first keeps that right when the norm
// overflows or is subnormal.
Tensor direction(const Reduced& reduced, const Tensor& x, const Tensor& factor) {
  if (widens_for_free(reduced, x)) {
    return wide_direction(reduced, x.to(at::kDouble), factor);
  }
  const bool is_double = x.scalar_type() == at::kDouble;
  const Tensor rough = reduced.apply(Reduction::kL2, as_fixed(x));
  const Tensor is_zero = rough.eq(0);
  const double largest =
      is_double ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const Tensor scaled = x.div(rough.clamp_max(largest).masked_fill(is_zero, kHighest<double>));
  return scaled.mul(factor.div(reduced.apply(Reduction::kL2, scaled).masked_fill(is_zero, 1)));
}

// Normalising by the sum, and not by the rounded result, makes the weights add up to 1.
Tensor softmax(const Reduced& reduced, const Tensor& x, const Tensor& factor) {
  const Tensor top = reduced.apply(Reduction::kMax, as_fixed(x));
  const Tensor is_nothing = top.eq(kLowest<double>);
  // inf - inf becomes 0. So does a real NaN, which the sum then brings back. Inductor does not
  // vectorise nan_to_num.
  const Tensor gaps = x.sub(top.masked_fill(is_nothing, 0));
  const Tensor powers =
      (is_captured(x) ? zero_where(gaps.ne(gaps), gaps) : gaps.nan_to_num(0)).exp();
  const Tensor sum = reduced.apply(Reduction::kSum, powers).masked_fill(is_nothing, 1);
  return powers.mul(factor.div(sum.masked_fill(top.isnan(), kNan<double>)));
}

// Times `factor`, which is like the result. A slice's product is that of one window as large.
Tensor product_of_others(const Reduced& reduced, const Tensor& x, const Tensor& factor) {
  std::vector<WindowDim> dims;
  for (const c10::SymInt& size : reduced.shape) {
    dims.push_back({size, 1, 1, 0, 0, 1, 1});
  }
  for (const int64_t dim : reduced.dims) {
    dims[dim].window = dims[dim].size;
  }
  const WindowShape shape(std::move(dims));
  return window_product_gradient(x, factor.expand_symint(shape.out_sizes()), shape);
}

// A power of two for each slice, times which its deviations can neither overflow nor be subnormal.
Tensor safe_scale(const Reduced& reduced, const Tensor& x) {
  const Tensor norm = reduced.apply_to_numbers(Reduction::kL2, as_fixed(x));
  return at::ones_like(norm)
      .masked_fill(norm.gt(0x1p100), 0x1p-32)
      .masked_fill(norm.lt(0x1p-60), 0x1p60);
}

// x minus its mean, and then minus what rounding took from that. So neither a level nor an outlier
// costs a digit, and constant data give exactly 0.
Tensor deviations(const Reduced& reduced, const Tensor& x) {
  const Tensor rough = x.sub(reduced.apply_to_numbers(Reduction::kAverage, as_fixed(x)));
  return reduced.without_skipped(x,
                                 rough.sub(reduced.apply_to_numbers(Reduction::kAverage, rough)));
}

// What a variance divides by. If that is not positive, the result is NaN whatever the elements are,
// so their derivatives are 0.
Tensor degrees_of_freedom(const Reduced& reduced, const Tensor& x) {
  const Tensor freedom = reduced.freedom_in(x);
  return freedom.masked_fill(freedom.le(0), kHighest<double>);
}

// From count * x - sum, which unlike x - mean is exact where a level dwarfs the spread.
Tensor wide_weights_of_spread(const Reduced& reduced, const Tensor& x, const Tensor& factor) {
  const Tensor wide = reduced.without_skipped(x, x).to(at::kDouble);
  const Tensor count = reduced.skips_nan
                           ? x.eq(x).sum(reduced.dims, /*keepdim=*/true, at::kDouble).clamp_min(1)
                           : at::scalar_tensor(reduced.count(), wide.options());
  const Tensor sum = wide.sum(reduced.dims, /*keepdim=*/true);
  const Tensor gaps = reduced.without_skipped(
      x, wide.mul(count).sub(sum.masked_fill(sum.abs().eq(kHighest<double>), kNan<double>)));
  const Tensor freedom = degrees_of_freedom(reduced, x).to(at::kDouble);
  const Tensor wide_factor = factor.to(at::kDouble);
  return reduced.reduction == Reduction::kVar
             ? gaps.mul(wide_factor.mul(freedom.mul(count).reciprocal().mul(2))).to(at::kFloat)
             : wide_direction(reduced, gaps, wide_factor.mul(freedom.rsqrt()));
}

Tensor weights_of_spread(const Reduced& reduced, const Tensor& x, const Tensor& factor) {
  if (widens_for_free(reduced, x)) {
    return wide_weights_of_spread(reduced, x, factor);
  }
  const Tensor scale = safe_scale(reduced, x);
  const Tensor scaled = deviations(reduced, x.mul(scale));
  const Tensor freedom = degrees_of_freedom(reduced, x);
  return reduced.reduction == Reduction::kVar
             ? scaled.mul(factor.div(freedom.mul(0.5)).div(scale))
             : direction(reduced, scaled, factor.div(freedom.sqrt()));
}

// A sum that overflows is its mean times the count.
Tensor over_sum(const Reduced& reduced, const Tensor& x, const Tensor& factor) {
  const Tensor sum = reduced.apply(Reduction::kSum, x);
  const Tensor fits = sum.isfinite();
  return factor.where(fits, factor.div(reduced.count()))
      .div(sum.where(fits, reduced.apply(Reduction::kAverage, x)));
}

// As the kernels do, for the reducers that skip a NaN by putting another element in its place.
Tensor with_stand_ins(const Reduced& reduced, const Tensor& input) {
  const Tensor x = widened(input);
  return visit_row(reduced.reduction, [&]<class R, Domain kDomain>(ReductionRow<R, kDomain>) {
    return reduced.skips_nan && kSkipsByStandIn<R, double>
               ? x.masked_fill(x.ne(x), R::template identity<double>().value)
               : x;
  });
}

// The derivative of the result by each element that is not skipped, times `factor`, which is like
// the result. What a slice shares goes into that, to save a pass. It broadcasts to the input.
Tensor weights_of_numbers(const Reduced& reduced, const Tensor& x, const Tensor& factor) {
  switch (reduced.reduction) {
    case Reduction::kSum:
      return factor;
    case Reduction::kAverage:
      return factor.div(reduced.numbers_in(x));
    case Reduction::kSumSquare:
      return x.mul(factor.mul(2));
    case Reduction::kL1:
      return x.sign().mul(factor);
    case Reduction::kMultiply:
      return product_of_others(reduced, x, factor);
    case Reduction::kL2:
      return direction(reduced, x, factor);
    case Reduction::kLogSum:
      return over_sum(reduced, x, factor);
    case Reduction::kLogSumExp:
      return softmax(reduced, x, factor);
    case Reduction::kVar:
    case Reduction::kStd:
      return weights_of_spread(reduced, x, factor);
    case Reduction::kCount:
    case Reduction::kMax:
    case Reduction::kMin:
    case Reduction::kArgMax:
    case Reduction::kArgMin:
    case Reduction::kNanArgMax:
    case Reduction::kNanArgMin:
      break;
  }
  C10_THROW_ERROR(Error, "evox_ops.reduce: selections and counts need no weights");
}

// In float32 or wider.
Tensor weights(const Reduced& reduced, const Tensor& input, const Tensor& factor) {
  const Tensor x = with_stand_ins(reduced, input);
  // Where all are skipped the sum is 0, and dividing by it must not reach the factor's derivative.
  const Tensor share =
      reduced.reduction == Reduction::kLogSum ? reduced.without_skipped(input, factor) : factor;
  return reduced.without_skipped(input, weights_of_numbers(reduced, x, share.to(x.scalar_type())));
}

// Whether all elements have one weight, which does not depend on them.
bool is_linear(const Reduced& reduced) {
  return !reduced.skips_nan &&
         (reduced.reduction == Reduction::kSum || reduced.reduction == Reduction::kAverage);
}

bool reads_tensor(const Call& call, size_t /*index*/) {
  return !is_linear(Reduced(call));
}

bool is_over_nothing(const Reduced& reduced) {
  return TORCH_GUARD_OR_FALSE(reduced.count().sym_eq(0));
}

// The gradient of a sum or a mean that skips NaN.
Tensor share_among_numbers(const Reduced& reduced, const Tensor& input, Tensor grad) {
  if (reduced.reduction == Reduction::kAverage) {
    grad = widened(grad).div(reduced.apply(Reduction::kSum, input.eq(input)).clamp_min(1));
  }
  return reduced.without_skipped(input, grad.to(input.scalar_type()));
}

// It broadcasts to the input.
Tensor weighted_gradient(const Reduced& reduced, const Tensor& input, const Tensor& grad) {
  // These round once even in 16 bits. Twice a float16 gradient could overflow.
  if (!reduced.skips_nan &&
      (reduced.reduction == Reduction::kL1 ||
       (reduced.reduction == Reduction::kSumSquare && input.scalar_type() == at::kBFloat16))) {
    return weights_of_numbers(reduced, input, grad);
  }
  const Request request{"reduce",         reduced.reduction,  reduced.dims,
                        /*keepdim=*/true, reduced.correction, reduced.skips_nan};
  const Tensor gradient = gradient_of_plain(request, input, grad);
  return (gradient.defined() ? gradient : weights(reduced, input, grad)).to(grad.scalar_type());
}

// A spread of too few numbers is NaN, and so may its gradient be. It passes nothing on. Where NaN
// is skipped, neither does that of an infinity, unless it is given a number.
Tensor without_nan_spreads(const Reduced& reduced, const Tensor& input, const Tensor& grad) {
  const std::optional<int64_t> count = reduced.count().maybe_as_int();
  const bool are_all_long =
      !reduced.skips_nan && count && static_cast<double>(*count) > reduced.correction;
  if (traits_of(reduced.reduction).flag != Flag::kSpread || are_all_long) {
    return grad;
  }
  Tensor is_void = reduced.freedom_in(input).le(0);
  if (reduced.skips_nan && !is_known_free_of_nan(grad)) {
    const Tensor is_finite =
        reduced.apply_to_numbers(Reduction::kAverage, input.detach()).isfinite();
    is_void = is_void.logical_or(grad.eq(grad).logical_or(is_finite).logical_not());
  }
  return zero_where(is_void, grad);
}

// A result that the loss does not use has the gradient 0, which times a weight that is not finite
// is NaN.
Tensor gradient_of_used_slices(const Reduced& reduced, const Tensor& input, const Tensor& grad) {
  if (reduced.reduction == Reduction::kL1 || is_known_free_of_zeros(grad)) {
    return weighted_gradient(reduced, input, grad);
  }
  if (c10::GradMode::is_enabled() && (input.requires_grad() || grad.requires_grad())) {
    // The next derivative would multiply by those weights again, so their elements become 1.
    const Tensor result = call_reduce(input.detach(), reduced.reduction, reduced.dims,
                                      reduced.correction, reduced.skips_nan);
    const Tensor matters = grad.ne(0).logical_or(result.isfinite());
    return weighted_gradient(reduced, call_switch(matters, {input.new_ones({}), input}), grad);
  }
  const Tensor gradient = weighted_gradient(reduced, input, grad);
  return is_known_free_of_nan(gradient)
             ? gradient
             : zero_where(grad.eq(0).logical_and(gradient.ne(gradient)), gradient);
}

std::vector<Tensor> backward(const Call& call,
                             const Tensor& result_grad,
                             const std::vector<bool>& /*wanted*/) {
  const Reduced reduced(call);
  // A lone number expands to any shape as it is.
  const bool is_lone = is_linear(reduced) && result_grad.dim() == 0;
  const Tensor grad = is_lone ? result_grad : reduced.with_dims(result_grad);
  const Tensor& input = call.tensors[0];
  const bool is_sum =
      reduced.reduction == Reduction::kSum || reduced.reduction == Reduction::kAverage;
  if (is_over_nothing(reduced) && !is_sum && !is_selection(reduced.reduction)) {
    // It depends on the input as a longer slice's would, so that an empty shard keeps in step.
    return {grad.mul(input)};
  }
  if (is_over_nothing(reduced) || is_linear(reduced)) {
    const bool divides = reduced.reduction == Reduction::kAverage && !is_over_nothing(reduced);
    return {(divides ? grad.div(reduced.count()) : grad).expand_symint(reduced.shape)};
  }
  if (is_selection(reduced.reduction)) {
    const Tensor picks = reduced.picks(input);
    // A scatter would not fuse, takes one dim, and has no place for the -1 of no pick.
    const bool scatters = !is_captured(input) && reduced.dims.size() == 1 && !reduced.skips_nan;
    return {scatters ? scatter_into_zeros(reduced.shape, reduced.dims[0], picks, grad)
                     : zero_where(reduced.is_not_at(picks), grad)};
  }
  if (is_sum) {
    return {share_among_numbers(reduced, input, grad)};
  }
  return {gradient_of_used_slices(reduced, input, without_nan_spreads(reduced, input, grad))
              .expand_symint(reduced.shape)};
}

Tensor tangent_with_dims(const Reduced& reduced, const Tensor& input, const Tensor& tangent) {
  if (is_over_nothing(reduced)) {
    return reduced.apply(Reduction::kSum, tangent);
  }
  if (is_linear(reduced)) {
    return reduced.apply(reduced.reduction, tangent);
  }
  if (is_selection(reduced.reduction)) {
    return reduced.apply(Reduction::kSum,
                         zero_where(reduced.is_not_at(reduced.picks(input)), tangent));
  }
  const Tensor terms =
      weights(reduced, input, input.new_ones({})).mul(reduced.without_skipped(input, tangent));
  return reduced.apply(Reduction::kSum, terms).to(input.scalar_type());
}

Tensor forward(const Call& call, const std::vector<Tensor>& tangents) {
  const Reduced reduced(call);
  const Tensor tangent = tangent_with_dims(reduced, call.tensors[0], tangents[0]);
  return reduced.keeps_dims ? tangent : drop_dims(tangent, reduced.dims);
}

}  // namespace

// Unlike torch.where, `switch` is fast on the CPU.
Tensor zero_where(const Tensor& mask, const Tensor& values) {
  return call_switch(mask, {values, values.new_zeros({})});
}

Tensor only_for_numbers(const Tensor& input, const Tensor& values) {
  const Tensor passed = pass_to_numbers(input, values);
  // The DTensor of torch 2.11 has no `ne` of two tensors.
  return passed.defined() ? passed : call_switch(input.eq(input), {values.new_zeros({}), values});
}

Tensor scatter_into_zeros(c10::SymIntArrayRef shape,
                          int64_t dim,
                          const Tensor& indices,
                          const Tensor& values) {
  // Under vmap, the indices may be batched where the zeros are not.
  return is_plain_cpu(indices) && is_plain_cpu(values)
             ? values.new_zeros_symint(shape).scatter_(dim, indices, values)
             : values.new_zeros({}).expand_symint(shape).scatter(dim, indices, values);
}

constinit const Formula kReduceFormula = of_first_output<backward, forward>(reads_tensor);

}  // namespace evox_ops::ops
