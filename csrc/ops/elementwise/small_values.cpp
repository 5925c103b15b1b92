// `switch` of a list of many small values, which it stacks and looks up.

#include <ATen/OpMathType.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <utility>

#include "ops/base/promotion.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/look_up.h"

namespace evox_ops::ops {
namespace {

// Any plan gives the same result, so a guess stands for a symbolic size. Asking it would add a
// guard, which costs a recompilation, or an export its dynamic dim.
double estimate_numel(c10::SymIntArrayRef shape) {
  constexpr int64_t kGuess = 1024;
  double count = 1;
  for (const c10::SymInt& size : shape) {
    count *= static_cast<double>(size.maybe_as_int().value_or(kGuess));
  }
  return count;
}

// Like the estimate, it adds no guard.
bool is_known_same(c10::SymIntArrayRef a, c10::SymIntArrayRef b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](const auto& x, const auto& y) {
    return TORCH_STATICALLY_KNOWN_TRUE(x.sym_eq(y));
  });
}

}  // namespace

std::optional<SmallValues> find_small_values(at::TensorList values, c10::SymIntArrayRef shape) {
  const int64_t count = std::ssize(values);
  if (count <= kMaxUnstackedValues) {
    return std::nullopt;
  }
  const double outputs = estimate_numel(shape);
  SmallValues small{std::vector<bool>(count), {}};
  double elements = outputs;
  for (int64_t i = 0; i < count; ++i) {
    const double size = estimate_numel(values[i].sym_sizes());
    small.members[i] = size <= kMaxTinyElements || size < outputs;
    elements += small.members[i] ? size : 0;
  }
  // The stack holds at most twice the elements of its members and the result.
  const double max_size = 2 * elements / static_cast<double>(count);
  for (int64_t i = 0; i < count; ++i) {
    if (small.members[i]) {
      at::SymDimVector joint = small.shape;
      broadcast_with("switch", {"values", i}, values[i].sym_sizes(), joint);
      small.members[i] = estimate_numel(joint) <= max_size;
      // A SmallVector must not be assigned to itself, which destroys its elements first.
      if (small.members[i]) {
        small.shape = std::move(joint);
      }
    }
  }
  // Each of the others costs about three passes here, and one without a stack.
  const int64_t others = std::count(small.members.begin(), small.members.end(), false);
  return 4 * others <= count ? std::optional(std::move(small)) : std::nullopt;
}

Tensor look_up_in_list(const Tensor& label,
                       at::TensorList values,
                       const SmallValues& small,
                       c10::SymIntArrayRef shape,
                       at::TensorOptions options) {
  const at::ScalarType dtype = options.dtype().toScalarType();
  const auto value = [&](size_t i) { return saturate(with_plain_bools(values[i]), dtype); };
  std::vector<int64_t> others;
  bool is_expanded = false;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (!small.members[i]) {
      others.push_back(i);
    }
    is_expanded |= !is_known_same(values[i].sym_sizes(), small.shape);
  }
  // Each expansion sums the gradient once more, and 16 bits must not round it in between.
  const bool is_widened = is_expanded && at::isReducedFloatingType(dtype);
  const at::ScalarType stacked = is_widened ? at::toOpMathType(dtype) : dtype;

  std::vector<Tensor> slices;
  slices.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const Tensor slice = small.members[i] ? on_device(value(i).to(stacked), options.device())
                                          : at::zeros({}, options.dtype(stacked));
    slices.push_back(small.shape.empty() ? slice : slice.expand_symint(small.shape));
  }
  Tensor out = call_look_up(label, at::stack(slices));
  if (is_widened) {
    out = (others.empty() ? out : out.expand_symint(shape)).to(dtype);
  }
  const Tensor choices = others.empty() ? Tensor() : choices_of(label, std::ssize(values));
  for (const int64_t i : others) {
    out = call_switch(choices.eq(i), {out, value(i)});
  }
  return out;
}

}  // namespace evox_ops::ops
