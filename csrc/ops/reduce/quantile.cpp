// The kernel of _quantile, and its derivatives.

#include <ATen/OpMathType.h>
#include <ATen/ops/cat.h>

#include "core/sort/kernels.h"
#include "ops/base/devices.h"
#include "ops/base/tensors.h"
#include "ops/reduce/request.h"
#include "ops/window/call.h"

namespace evox_ops::ops {
namespace {

// A tensor as rows: the dims that stay, and then each slice in row-major order.
class SlicesAsRows {
 public:
  SlicesAsRows(c10::SymIntArrayRef sizes, at::IntArrayRef dims) {
    c10::SymInt length = 1;
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
      const bool is_reduced = std::binary_search(dims.begin(), dims.end(), dim);
      with_dims_.push_back(is_reduced ? 1 : sizes[dim]);
      length *= is_reduced ? sizes[dim] : 1;
      if (!is_reduced) {
        order_.push_back(dim);
        rows_.push_back(sizes[dim]);
      }
    }
    permuted_ = rows_;
    rows_.push_back(length);
    for (const int64_t dim : dims) {
      order_.push_back(dim);
      permuted_.push_back(sizes[dim]);
    }
  }

  c10::SymIntArrayRef shape() const {
    return rows_;
  }
  Tensor from_input(const Tensor& like_input) const {
    return like_input.permute(order_).reshape_symint(rows_);
  }
  Tensor to_input(const Tensor& rows) const {
    return rows.reshape_symint(permuted_).permute(inverse_of(order_));
  }
  Tensor from_result(const Tensor& like_result) const {
    at::SymDimVector column = rows_;
    column.back() = 1;
    return like_result.reshape_symint(column);
  }
  Tensor to_result(const Tensor& column) const {
    return column.reshape_symint(with_dims_);
  }

 private:
  at::DimVector order_;
  at::SymDimVector rows_;
  at::SymDimVector permuted_;
  at::SymDimVector with_dims_;
};

// The two elements of each row that its quantile lies between. Equal ones count in their order.
struct QuantilePicks {
  SlicesAsRows rows;
  Tensor indices;
  Tensor weights;  // 0 for a row whose result is NaN for want of numbers

  explicit QuantilePicks(const Call& call) : rows(call.shapes[0], call.options[0].toDimVector()) {
    static const auto kLexsort = find_operator<Tensor(at::TensorList, int64_t)>("_lexsort");
    const Tensor x = rows.from_input(as_fixed(call.tensors[0]));
    const int64_t dim = x.dim() - 1;
    const Tensor count = call_reduce(x, Reduction::kCount, dim);
    // As place_of_quantile does.
    const Tensor position =
        count.sub(1).clamp_min(0).to(at::kDouble).mul(call.options[1].toDouble());
    const Tensor lower = position.floor();
    const Tensor fraction = position.sub(lower);
    indices =
        kLexsort.call({x}, dim).gather(dim, at::cat({lower, position.ceil()}, dim).to(at::kLong));
    const Tensor is_void = call.options[2].toBool() ? count.eq(0) : count.lt(rows.shape().back());
    weights = zero_where(is_void, at::cat({fraction.neg().add(1), fraction}, dim))
                  .to(at::toOpMathType(x.scalar_type()));
  }

  Tensor weigh(const Tensor& values) const {
    return zero_where(weights.eq(0), values.mul(weights));
  }
};

bool is_empty(const Call& call) {
  return TORCH_GUARD_OR_FALSE(call.tensors[0].sym_numel().sym_eq(0));
}

std::vector<Tensor> quantile_backward(const Call& call,
                                      const Tensor& grad,
                                      const std::vector<bool>& /*wanted*/) {
  if (is_empty(call)) {
    return {grad.expand_symint(call.shapes[0])};
  }
  const QuantilePicks picks(call);
  const Tensor shares = picks.weigh(picks.rows.from_result(grad)).to(grad.scalar_type());
  const Tensor zeros = shares.new_zeros({}).expand_symint(picks.rows.shape());
  return {picks.rows.to_input(zeros.scatter_add(shares.dim() - 1, picks.indices, shares))};
}

Tensor quantile_forward(const Call& call, const std::vector<Tensor>& tangents) {
  if (is_empty(call)) {
    return call_reduce(tangents[0], Reduction::kSum, call.options[0].toDimVector());
  }
  const QuantilePicks picks(call);
  const Tensor picked = picks.rows.from_input(tangents[0]).gather(-1, picks.indices);
  return picks.rows.to_result(picks.weigh(picked).sum(-1)).to(picked.scalar_type());
}

Tensor allocate_quantile(const Request& request, const Tensor& input) {
  return allocate_result(request.op, request.result_shape(input.sym_sizes(), request.keepdim),
                         input.options().dtype(value_dtype(Domain::kReal, input.scalar_type())));
}

// Each element counts `copies` times.
Tensor select_quantile(const Request& request, const Tensor& input, int64_t copies) {
  Tensor out = allocate_quantile(request, input);
  // Several dims become one, by a copy if their strides do not merge.
  const bool has_one_dim = request.dims.size() == 1;
  const Tensor lines =
      has_one_dim ? input : SlicesAsRows(input.sym_sizes(), request.dims).from_input(input);
  QuantileCall call{Dims(lines.sizes()),
                    static_cast<size_t>(has_one_dim ? request.dims[0] : lines.dim() - 1),
                    as_input(lines),
                    as_output(out),
                    {request.q.value_or(0.5), request.skips_nan, copies}};
  Dims out_sizes = call.sizes;
  out_sizes[call.dim] = 1;
  call.out.strides = row_major_strides(out_sizes);
  OnDevice<SortKernels>(request.op, input.device())->quantile(call);
  return out;
}

}  // namespace

Tensor compute_quantile(const Request& request, const Tensor& input) {
  if (!needs_values(input)) {
    Tensor out = allocate_quantile(request, input);
    return needs_values(out) ? out.fill_(kNan<double>) : out;
  }
  Tensor stored = input;
  for (const int64_t dim : request.dims) {
    stored = input.stride(dim) == 0 ? stored.narrow(dim, 0, 1) : stored;
  }
  const int64_t copies = input.numel() / stored.numel();
  return exact_quantile(
      stored, [&](const Tensor& x) { return select_quantile(request, x, copies); },
      values_by(request.with(Reduction::kMin)), values_by(request.with(Reduction::kMax)));
}

Tensor call_quantile(const Request& request, const Tensor& input) {
  static const auto kQuantile =
      find_operator<Tensor(const Tensor&, at::IntArrayRef, double, bool)>("_quantile");
  return kQuantile.call(input, request.dims, request.q.value_or(0.5), request.skips_nan);
}

constinit const Formula kQuantileFormula = of_first_output<quantile_backward, quantile_forward>();

}  // namespace evox_ops::ops
