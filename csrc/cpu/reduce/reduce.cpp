#include "cpu/reduce/reduce.h"

#include "core/elementwise/kernels.h"
#include "cpu/base/runtime.h"
#include "cpu/reduce/plan.h"

namespace evox_ops::cpu {

void reduce(const ReduceCall& call, NanIndex nan_index) {
  const ReducePlan plan(call);
  if (plan.route != ReduceRoute::kInInputOrder) {
    reduce_in_tiles(call, plan, nan_index);
    return;
  }
  Dims sizes = call.sizes;
  for (const int64_t dim : call.reduced_dims) {
    sizes[dim] = 1;
  }
  const auto stand_in = [&](const Output& out, Scratch& scratch) -> Output {
    const int64_t bytes = element_count(sizes) * size_of(out.dtype);
    return {out.data != nullptr ? scratch.reserve(bytes) : nullptr, out.dtype,
            plan.strides_in_input_order};
  };
  const auto copy = [&](const Output& from, const Output& to) {
    if (to.data != nullptr) {
      ElementwiseKernels::kCpu.copy(sizes, {from.data, from.dtype, from.strides}, to);
    }
  };
  Scratch values;
  Scratch indices;
  ReduceCall staged = call;
  staged.values = stand_in(call.values, values);
  staged.indices = stand_in(call.indices, indices);
  reduce(staged, nan_index);
  copy(staged.values, call.values);
  copy(staged.indices, call.indices);
}

static void reduce_as_asked(const ReduceCall& call) {
  reduce(call, call.skips_nan ? NanIndex::kNone : NanIndex::kOwn);
}

}  // namespace evox_ops::cpu

const evox_ops::ReduceKernels evox_ops::ReduceKernels::kCpu{cpu::reduce_as_asked};
