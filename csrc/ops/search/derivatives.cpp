// The derivatives of nearest's distances. The indices are constant, so each distance is a function
// of two rows, whose slopes are written here with differentiable operators.

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>

#include "ops/base/pick_sums.h"
#include "ops/base/promotion.h"
#include "ops/reduce/reduce.h"
#include "ops/search/request.h"

namespace evox_ops::ops {
namespace {

// Picks the rows that `indices` names from y, or from its tangent. An index of -1 gives zeros.
class Neighbours {
 public:
  Neighbours(const Tensor& y, const Tensor& indices)
      : y_shape_(y.sym_sizes()), pairs_shape_(indices.sym_sizes()) {
    const c10::SymInt columns = y.sym_size(-1);
    // Directions adds a column.
    pairs_shape_.push_back(columns + 1);
    check_fits_memory("nearest", pairs_shape_, at::kDouble);
    pairs_shape_.back() = columns;
    at::SymDimVector sets_shape = y_shape_;
    sets_shape.end()[-1] = sets_shape.end()[-2] = 1;
    const c10::SymInt sets = c10::multiply_integers(sets_shape);
    rows_ = sets * y.sym_size(-2);
    // One list of all sets' rows, so that a `y` which broadcasts is not copied. Row 0 is the zeros.
    const Tensor starts = at::arange(sets, indices.options()).view_symint(sets_shape);
    picks_ = at::where(indices < 0, 0, indices + starts * y.sym_size(-2) + 1).flatten();
    places_ = picks_.unsqueeze(1).expand_symint({indices.sym_numel(), columns});
  }

  // From [..., r, m] to [..., n, k, m].
  Tensor gather(const Tensor& like_y) const {
    const Tensor list = like_y.reshape_symint({rows_, y_shape_.back()});
    // Its own gradient is a scatter too.
    const Tensor wide = c10::GradMode::is_enabled() ? list.to(running_sum_dtype(list)) : list;
    return at::constant_pad_nd(wide, {0, 0, 1, 0})
        .gather(0, places_)
        .to(list.scalar_type())
        .reshape_symint(pairs_shape_);
  }

  // Its transpose, in a wider dtype: every query may pick the same row.
  Tensor scatter(const Tensor& pairs) const {
    const Tensor terms = pairs.reshape_symint(places_.sym_sizes());
    return sum_by_pick(terms, picks_.sub(1), rows_, running_sum_dtype(terms))
        .reshape_symint(y_shape_);
  }

 private:
  at::SymDimVector y_shape_;
  at::SymDimVector pairs_shape_;
  c10::SymInt rows_;
  Tensor picks_;   // [pairs]
  Tensor places_;  // the same in each column
};

Tensor dot_rows(const Tensor& a, const Tensor& b) {
  return (a * b).sum(-1, /*keepdim=*/true);
}

// A quotient that may overflow, so it is divided last: a factor of 0 must give 0.
struct Slope {
  Tensor numerator;
  Tensor denominator{};  // undefined for 1

  Tensor times(const Tensor& factor) const {
    return divide(factor * numerator);
  }
  Tensor along(const Tensor& tangent) const {
    return divide(dot_rows(numerator, tangent));
  }
  Tensor divide(const Tensor& product) const {
    return denominator.defined() ? product / denominator : product;
  }
};

// Vectors along the last dim. One that is zero or infinite has no direction, and gets any.
struct Directions {
  Tensor exists;
  Tensor unit;
  Tensor peak;             // the length is the product of these two,
  Tensor length_in_peaks;  // which may overflow

  explicit Directions(const Tensor& vectors) {
    // The results do not depend on this scale, so it needs no derivative.
    peak = at::constant_pad_nd(vectors.detach().abs(), {0, 1}).amax(-1, /*keepdim=*/true);
    exists = (peak > 0).logical_and(peak < kHighest<double>);
    peak = at::where(exists, peak, 1);
    const Tensor scaled = at::where(exists, vectors, 1) / peak;
    length_in_peaks = dot_rows(scaled, scaled).sqrt();
    unit = scaled / length_in_peaks;
  }

  Slope over_length(const Tensor& numerator) const {
    return {numerator / length_in_peaks, peak};
  }
};

// The derivatives of each distance by its query and by its neighbour, as [..., n, k, m]. They count
// only where `is_smooth`, which is [..., n, k, 1], and are finite elsewhere.
struct Slopes {
  Tensor is_smooth;
  Slope by_query;
  Slope by_neighbour;
};

Slopes length_slopes(const Tensor& query, const Tensor& neighbour, Metric metric) {
  const Tensor gaps = neighbour - query;
  // Equal infinities leave a NaN, and count as no gap.
  const Directions apart(at::where(metric == Metric::kPlus ? gaps > 0 : gaps == gaps, gaps, 0));
  return {apart.exists, {-apart.unit}, {apart.unit}};
}

// Each vector lessens the angle by turning toward the other. That way is found from the shorter of
// b - a and b + a, which loses nothing to cancellation near 0 or pi.
Slopes angle_slopes(const Tensor& query, const Tensor& neighbour) {
  const Directions a(query);
  const Directions b(neighbour);
  const Tensor is_acute = dot_rows(a.unit, b.unit) > 0;
  const Tensor chord = b.unit - at::where(is_acute, a.unit, -a.unit);
  const Directions across_a(chord - dot_rows(chord, a.unit) * a.unit);
  const Directions across_b(chord - dot_rows(chord, b.unit) * b.unit);
  const Tensor is_smooth = across_a.exists.logical_and(across_b.exists);
  const Tensor away_from_a = at::where(is_acute, across_b.unit, -across_b.unit);
  return {is_smooth, a.over_length(at::where(is_smooth, -across_a.unit, 0)),
          b.over_length(at::where(is_smooth, away_from_a, 0))};
}

// Without `y` the call has one tensor, which plays both parts.
struct Linearised {
  Neighbours neighbours;
  at::ScalarType dtype;
  Slopes slopes;

  explicit Linearised(const Call& call) : neighbours(call.tensors.back(), call.outputs[1]) {
    const Tensor& x = call.tensors.front();
    const Tensor& y = call.tensors.back();
    const Metric metric = parse_metric(call.options.back().toStringView());
    // A small angle cancels most digits of the unit vectors. Other devices may lack float64.
    const bool is_widened = metric == Metric::kAngle && (x.is_cpu() || x.is_cuda());
    dtype = c10::promoteTypes(c10::promoteTypes(x.scalar_type(), y.scalar_type()),
                              is_widened ? at::kDouble : at::kFloat);
    const Tensor query = x.to(dtype).unsqueeze(-2);
    const Tensor neighbour = neighbours.gather(y.to(dtype));
    slopes = metric == Metric::kAngle ? angle_slopes(query, neighbour)
                                      : length_slopes(query, neighbour, metric);
    slopes.is_smooth = slopes.is_smooth.logical_and(call.outputs[1].unsqueeze(-1) >= 0);
  }
};

std::vector<Tensor> nearest_backward(const Call& call,
                                     const Tensor& grad,
                                     const std::vector<bool>& wanted) {
  std::vector<Tensor> grads(wanted.size());
  if (!grad.defined()) {
    return grads;
  }
  const Linearised linear(call);
  const Tensor weights = at::where(linear.slopes.is_smooth, grad.to(linear.dtype).unsqueeze(-1), 0);
  if (wanted.front()) {
    grads.front() = sum_to_shape(linear.slopes.by_query.times(weights).sum(-2), call.shapes[0]);
  }
  if (wanted.back()) {
    const Tensor scattered = linear.neighbours.scatter(linear.slopes.by_neighbour.times(weights));
    grads.back() = grads.back().defined() ? grads.back() + scattered : scattered;
  }
  for (size_t i = 0; i < grads.size(); ++i) {
    grads[i] = wanted[i] ? grads[i].to(call.tensors[i].scalar_type()) : Tensor();
  }
  return grads;
}

Tensor nearest_tangent(const Call& call, const std::vector<Tensor>& tangents) {
  const Linearised linear(call);
  Tensor change;
  if (tangents.front().defined()) {
    change = linear.slopes.by_query.along(tangents.front().to(linear.dtype).unsqueeze(-2));
  }
  if (tangents.back().defined()) {
    const Tensor moved = linear.neighbours.gather(tangents.back().to(linear.dtype));
    const Tensor term = linear.slopes.by_neighbour.along(moved);
    change = change.defined() ? change + term : term;
  }
  return at::where(linear.slopes.is_smooth, change, 0)
      .squeeze(-1)
      .to(call.outputs[0].scalar_type());
}

bool reads_indices(const Call& /*call*/, size_t output) {
  return output == 1;
}

}  // namespace

const Formula kNearestFormula =
    of_first_output<nearest_backward, nearest_tangent>(reads_all, reads_indices);

}  // namespace evox_ops::ops
