#include "ops/window/picks.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "cpu/base/runtime.h"
#include "cpu/window/add_at_picks.h"
#include "ops/base/promotion.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

constexpr int64_t kCachedElements = 4096;
// A longer chain of additions would cost float32 more than a few units of rounding.
constexpr int64_t kLongestFloatChain = 64;

// Tensor::flatten has no rule in the vmap that torch.autograd.functional uses.
Tensor flat(const Tensor& tensor) {
  return tensor.reshape_symint({tensor.sym_numel()});
}

// Slot 0 stands for none, and element i is at i + 1.
Tensor slots_of(const Tensor& picks) {
  return flat(picks).add(1);
}

}  // namespace

Tensor take_picks(const Tensor& elements, const Tensor& picks) {
  // Under autocast, `cat` refuses the 16-bit float that autocast does not use.
  const Tensor wide = elements.to(at::toOpMathType(elements.scalar_type()));
  const Tensor slots = at::cat({wide.new_zeros({1}), flat(wide)}).to(elements.scalar_type());
  return slots.gather(0, slots_of(picks)).view_as(picks);
}

at::ScalarType dtype_of_chains(const Tensor& grad, const WindowShape& shape) {
  return shape.shares_elements_among_at_most(kLongestFloatChain)
             ? at::toOpMathType(grad.scalar_type())
             : running_sum_dtype(grad);
}

Tensor sum_by_pick(const Tensor& grad, const Tensor& picks, const WindowShape& shape) {
  const at::SymDimVector sizes = shape.sizes();
  const at::ScalarType dtype = dtype_of_chains(grad, shape);
  const auto count = std::accumulate(sizes.begin(), sizes.end(), c10::SymInt(1), std::multiplies());
  if (!is_plain_cpu(grad) || !is_plain_cpu(picks) || count == 0) {
    const Tensor wide = flat(grad).to(dtype);
    const Tensor slots = wide.new_zeros({}).expand_symint({count + 1});
    return slots.scatter_add(0, slots_of(picks), wide)
        .slice(0, 1)
        .view_symint(sizes)
        .to(grad.dtype());
  }
  const Tensor dense = grad.to(at::toOpMathType(grad.scalar_type())).contiguous();
  Tensor sums =
      allocate(kReduceWindow, C10_AS_INTARRAYREF_SLOW(sizes), grad.options().dtype(dtype));
  // An item of the batch picks only its own elements, so it is cleared and summed in the cache.
  int64_t items = 1;
  for (auto dim = shape.dims().begin(); dim != shape.dims().end() && dim->is_identity(); ++dim) {
    items *= dim->size.expect_int();
  }
  const int64_t inputs = sums.numel() / items;
  const int64_t outputs = picks.numel() / items;
  const int64_t at_once = ceil_div(kCachedElements, inputs);
  const auto add = [&](auto* target, const auto* values) {
    const int64_t* indices = picks.const_data_ptr<int64_t>();
    cpu::parallel_for(ceil_div(items, at_once), cpu::kGrainElements / (at_once * inputs),
                      [&](int64_t begin, int64_t end) {
                        for (int64_t first = begin * at_once; begin++ < end; first += at_once) {
                          const int64_t taken = std::min(at_once, items - first);
                          cpu::clear(target + first * inputs, taken * inputs);
                          cpu::add_at_picks(target, indices + first * outputs,
                                            values + first * outputs, taken * outputs);
                        }
                      });
  };
  if (dtype == at::kFloat) {
    add(sums.mutable_data_ptr<float>(), dense.const_data_ptr<float>());
  } else if (dense.scalar_type() == at::kFloat) {
    add(sums.mutable_data_ptr<double>(), dense.const_data_ptr<float>());
  } else {
    add(sums.mutable_data_ptr<double>(), dense.const_data_ptr<double>());
  }
  return sums.to(grad.dtype());
}

}  // namespace evox_ops::ops
