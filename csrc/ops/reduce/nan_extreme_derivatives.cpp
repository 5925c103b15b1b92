// The derivatives of nanmin and nanmax in eager.

#include <vector>

#include "ops/reduce/reduce.h"

namespace evox_ops::ops {
namespace {

// The options of the call are `dim` and `keepdim`, and its second output is the indices.
class NanExtremePicks {
 public:
  explicit NanExtremePicks(const Call& call)
      : dim_(call.options[0].toInt()),
        drops_dim_(!call.options[1].toBool() && !call.shapes[0].empty()),
        indices_(with_dim(call.outputs[1])),
        picked_(call.tensors[0].detach().gather(dim_, indices_)) {}

  Tensor scatter(const Tensor& grad, c10::SymIntArrayRef shape) const {
    return scatter_into_zeros(shape, dim_, indices_, only_for_numbers(picked_, with_dim(grad)));
  }

  Tensor gather(const Tensor& tangent) const {
    const Tensor picked = only_for_numbers(picked_, tangent.gather(dim_, indices_));
    return drops_dim_ ? picked.squeeze(dim_) : picked;
  }

 private:
  Tensor with_dim(const Tensor& result) const {
    return drops_dim_ ? result.unsqueeze(dim_) : result;
  }

  int64_t dim_;
  bool drops_dim_;
  Tensor indices_;
  Tensor picked_;  // NaN where a slice has no number
};

std::vector<Tensor> nan_extreme_backward(const Call& call,
                                         const Tensor& grad,
                                         const std::vector<bool>& /*wanted*/) {
  return {NanExtremePicks(call).scatter(grad, call.shapes[0])};
}

Tensor nan_extreme_forward(const Call& call, const std::vector<Tensor>& tangents) {
  return NanExtremePicks(call).gather(tangents[0]);
}

}  // namespace

constinit const Formula kNanExtremeFormula =
    of_first_output<nan_extreme_backward, nan_extreme_forward>(
        reads_all, [](const Call& /*call*/, size_t index) { return index == 1; });

}  // namespace evox_ops::ops
