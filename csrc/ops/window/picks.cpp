#include "ops/window/picks.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/cat.h>

#include <cstring>
#include <functional>
#include <numeric>

#include "cpu/window/add_at_picks.h"
#include "ops/base/tensors.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {
namespace {

// Tensor::flatten has no rule in the vmap that torch.autograd.functional uses.
Tensor flat(const Tensor& tensor) {
  return tensor.reshape_symint({tensor.sym_numel()});
}

// Slot 0 stands for none, and element i is at i + 1.
Tensor slots_of(const Tensor& picks) {
  return flat(picks).add(1);
}

// Whether only the tensor's values matter, and they are in its memory on the CPU.
bool is_plain_cpu(const Tensor& tensor) {
  return tensor.is_cpu() && !at::isTensorSubclassLike(tensor) && !tensor.is_neg() &&
         !tensor._is_zerotensor() && !tensor.requires_grad() &&
         !tensor._fw_grad(/*level=*/0).defined();
}

}  // namespace

Tensor take_picks(const Tensor& elements, const Tensor& picks) {
  // Under autocast, `cat` refuses the 16-bit float that autocast does not use.
  const Tensor wide = elements.to(at::toOpMathType(elements.scalar_type()));
  const Tensor slots = at::cat({wide.new_zeros({1}), flat(wide)}).to(elements.scalar_type());
  return slots.gather(0, slots_of(picks)).view_as(picks);
}

Tensor sum_by_pick(const Tensor& grad, const Tensor& picks, c10::SymIntArrayRef sizes) {
  const auto count = std::accumulate(sizes.begin(), sizes.end(), c10::SymInt(1), std::multiplies());
  if (!is_plain_cpu(grad) || !is_plain_cpu(picks) || count == 0) {
    const Tensor slots = grad.new_zeros({}).expand_symint({count + 1});
    return slots.scatter_add(0, slots_of(picks), flat(grad)).slice(0, 1).view_symint(sizes);
  }
  const Tensor dense = grad.contiguous();
  Tensor sums = allocate(kReduceWindow, C10_AS_INTARRAYREF_SLOW(sizes), grad.options());
  memset(sums.mutable_data_ptr(), 0, sums.nbytes());
  const auto add = [&]<class T>(T* target) {
    cpu::add_at_picks(target, picks.const_data_ptr<int64_t>(), dense.const_data_ptr<T>(),
                      picks.numel());
  };
  grad.scalar_type() == at::kFloat ? add(sums.mutable_data_ptr<float>())
                                   : add(sums.mutable_data_ptr<double>());
  return sums;
}

}  // namespace evox_ops::ops
