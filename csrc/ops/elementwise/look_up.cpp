#include "ops/elementwise/look_up.h"

#include <ATen/ops/arange.h>
#include <c10/core/GradMode.h>

#include <vector>

#include "ops/base/pick_sums.h"
#include "ops/base/promotion.h"
#include "ops/base/tensors.h"
#include "ops/elementwise/elementwise.h"

namespace evox_ops::ops {
namespace {

// Sees a stack as rows, and the result as a sequence of some of them. A row covers the trailing
// dims, along which the label stays the same. Expanding the stack to the result's shape would be
// simpler, but would give its gradient that size for every value.
class StackRows {
 public:
  StackRows(const Tensor& label, c10::SymIntArrayRef stack_shape, c10::SymIntArrayRef result_shape)
      : label_(label), count_(stack_shape[0]) {
    const c10::SymIntArrayRef value_shape = stack_shape.slice(1);
    const auto size = [](c10::SymIntArrayRef shape, int64_t dim) {
      return -dim <= std::ssize(shape) ? shape.end()[dim] : 1;
    };
    const auto is_one = [](const c10::SymInt& size) {
      return TORCH_GUARD_OR_FALSE(size.sym_eq(1));
    };
    int64_t end = 0;  // counts from the last dim
    for (; -end < std::ssize(result_shape) && is_one(size(label.sym_sizes(), end - 1)); --end) {
      width_ *= size(value_shape, end - 1);
    }
    for (int64_t dim = -std::ssize(result_shape); dim < end; ++dim) {
      label_shape_.push_back(size(label.sym_sizes(), dim));
      value_shape_.push_back(size(value_shape, dim));
      repeats_ |= is_one(value_shape_.back()) && !is_one(label_shape_.back());
    }
  }

  // Whether a row may be picked more than once.
  bool repeats() const {
    return repeats_;
  }

  // Rows of one element have no dim for it, which torch indexes faster.
  at::SymDimVector shape() const {
    const c10::SymInt rows = count_ * c10::multiply_integers(value_shape_);
    return TORCH_GUARD_OR_FALSE(width_.sym_eq(1)) ? at::SymDimVector{rows}
                                                  : at::SymDimVector{rows, width_};
  }
  const c10::SymInt& width() const {
    return width_;
  }

  // The row for each of the result's.
  Tensor picks(at::Device device) const {
    const Tensor choices =
        choices_of(on_device(label_, device), count_).reshape_symint(label_shape_);
    const c10::SymInt per_value = c10::multiply_integers(value_shape_);
    if (TORCH_GUARD_OR_FALSE(per_value.sym_eq(1))) {
      return choices.flatten();
    }
    const Tensor within_value = at::arange(per_value, choices.options()).view_symint(value_shape_);
    return choices.mul(per_value).add(within_value).flatten();
  }

 private:
  Tensor label_;
  c10::SymInt count_;
  c10::SymInt width_ = 1;
  // Both have each of the result's dims that a row does not cover.
  at::SymDimVector label_shape_;
  at::SymDimVector value_shape_;
  bool repeats_ = false;
};

// A repeated row's gradient is a running sum.
at::ScalarType accumulator_of(const Tensor& tensor, const StackRows& rows) {
  return rows.repeats() ? running_sum_dtype(tensor) : tensor.scalar_type();
}

Tensor pick_rows(const Tensor& stack, const StackRows& rows, c10::SymIntArrayRef shape) {
  const Tensor picked =
      stack.reshape_symint(rows.shape()).index_select(0, rows.picks(stack.device()));
  return with_plain_bools(picked.reshape_symint(shape));
}

std::vector<Tensor> look_up_backward(const Call& call,
                                     const Tensor& grad,
                                     const std::vector<bool>& /*wanted*/) {
  const StackRows rows(call.tensors[0], call.shapes[1], grad.sym_sizes());
  const Tensor picks = rows.picks(grad.device());
  const Tensor terms = grad.reshape_symint({picks.sym_size(0), rows.width()});
  const Tensor sums = sum_by_pick(terms, picks, rows.shape()[0], accumulator_of(grad, rows));
  // Under vmap the sums are a slice, which has gaps between the samples.
  const Tensor dense =
      sums.to(grad.scalar_type(), /*non_blocking=*/false, /*copy=*/!is_plain_cpu(sums));
  return {Tensor(), dense.reshape_symint(call.shapes[1])};
}

Tensor look_up_forward(const Call& call, const std::vector<Tensor>& tangents) {
  return call_look_up(call.tensors[0], tangents[1]);
}

}  // namespace

Tensor choices_of(const Tensor& label, const c10::SymInt& count) {
  Tensor whole = with_plain_bools(label.detach());
  if (whole.is_floating_point()) {
    constexpr double kBeyondAnyCount = 0x1p62;
    whole = whole.to(at::promoteTypes(whole.scalar_type(), at::kFloat))
                .nan_to_num(kBeyondAnyCount)
                .clamp(0.0, kBeyondAnyCount)
                .ceil();
  }
  return whole.to(at::kLong).clamp(0, count - 1);
}

Tensor look_up_by_composite(const Tensor& label, const Tensor& stack, c10::SymIntArrayRef shape) {
  const StackRows rows(label, stack.sym_sizes(), shape);
  const bool needs_gradient = c10::GradMode::is_enabled() && stack.requires_grad();
  const Tensor wide = needs_gradient ? stack.to(accumulator_of(stack, rows)) : stack;
  return pick_rows(wide, rows, shape).to(stack.scalar_type());
}

Tensor look_up_in_eager(const Tensor& label, const Tensor& stack, c10::SymIntArrayRef shape) {
  const StackRows rows(label, stack.sym_sizes(), shape);
  // The kernel of `switch` needs neither indices nor a contiguous copy of large values.
  const bool has_large_values = stack.numel() / stack.size(0) > kMaxTinyElements;
  return has_large_values && !rows.repeats() ? call_switch(label, stack.unbind())
                                             : pick_rows(stack, rows, shape);
}

Tensor call_look_up(const Tensor& label, const Tensor& stack) {
  static const auto kLookUp = find_operator<Tensor(const Tensor&, const Tensor&)>("_look_up");
  return kLookUp.call(label, stack);
}

constinit const Formula kLookUpFormula =
    of_first_output<look_up_backward, look_up_forward>(is_label);

}  // namespace evox_ops::ops
