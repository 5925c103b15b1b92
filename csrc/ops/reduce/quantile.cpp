// The kernel of _quantile, and its derivatives.

#include "core/sort/kernels.h"
#include "ops/base/devices.h"
#include "ops/base/tensors.h"
#include "ops/reduce/request.h"
#include "ops/rolling/rolling.h"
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

  Tensor from_input(const Tensor& like_input) const {
    return like_input.permute(order_).reshape_symint(rows_);
  }
  Tensor to_input(const Tensor& rows) const {
    return rows.reshape_symint(permuted_).permute(inverse_of(order_));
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

// A slice is one whole window, so the derivatives are rolling's. Several dims become one.
struct SlicesAsWindows {
  SlicesAsRows rows;
  bool has_one_dim;
  Tensor input;
  RollingRequest request;

  explicit SlicesAsWindows(const Call& call)
      : rows(call.shapes[0], call.options[0].toDimVector()),
        has_one_dim(call.options[0].toDimVector().size() == 1),
        input(from_input(as_fixed(call.tensors[0]))),
        request(whole_windows(call)) {}

  Tensor from_input(const Tensor& like_input) const {
    return has_one_dim ? like_input : rows.from_input(like_input);
  }

 private:
  RollingRequest whole_windows(const Call& call) const {
    const int64_t dim = has_one_dim ? call.options[0].toDimVector()[0] : input.dim() - 1;
    const c10::SymInt length = input.sym_size(dim);
    return RollingRequest::of(input.sym_sizes(), "quantile", dim, {length, 1, 0, 0},
                              call.options[2].toBool() ? 1 : length, 1, call.options[1].toDouble());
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
  const SlicesAsWindows slices(call);
  const Tensor gradient = order_gradient(slices.request, slices.input,
                                         grad.reshape_symint(slices.request.shape.out_sizes()));
  return {slices.has_one_dim ? gradient : slices.rows.to_input(gradient)};
}

Tensor quantile_forward(const Call& call, const std::vector<Tensor>& tangents) {
  if (is_empty(call)) {
    return call_reduce(tangents[0], Reduction::kSum, call.options[0].toDimVector());
  }
  const SlicesAsWindows slices(call);
  return slices.rows.to_result(
      order_tangent(slices.request, slices.input, slices.from_input(tangents[0])));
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
                    {request.q.value_or(0.5), 1, copies}};
  call.quantile.least_count = request.skips_nan ? 1 : call.sizes[call.dim];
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
