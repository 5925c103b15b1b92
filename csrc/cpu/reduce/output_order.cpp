// The outputs are row-major. If the input's dims lie in another order, its short ones cannot merge
// into a loop that fills vectors. The results are then made in the input's order, and copied.

#include <algorithm>
#include <numeric>
#include <optional>

#include "core/elementwise/kernels.h"
#include "cpu/base/runtime.h"
#include "cpu/reduce/reduce.h"

namespace evox_ops::cpu {
namespace {

constexpr int64_t kLongLoop = 64;
// A smaller input does not repay the second kernel.
constexpr int64_t kManyElements = 4096;

// Dense strides for the outputs in the input's order, if those make a short, dense loop a long one.
std::optional<Dims> better_strides(const ReduceCall& call) {
  const Dims& strides = call.input.strides;
  const auto is_kept = [&](size_t dim) { return !call.is_reduced(dim) && call.sizes[dim] > 1; };
  const auto starts_short_loop = [&](size_t dim) {
    return is_kept(dim) && strides[dim] == 1 && call.sizes[dim] < kLongLoop;
  };
  if (element_count(call.sizes) < kManyElements) {
    return std::nullopt;
  }
  Dims order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::none_of(order, starts_short_loop)) {
    return std::nullopt;
  }
  std::ranges::sort(order, {}, [&](size_t dim) { return strides[dim]; });
  Dims dense(order.size());
  int64_t step = 1;
  for (const int64_t dim : order) {
    dense[dim] = step;
    step *= is_kept(dim) ? call.sizes[dim] : 1;
  }
  const int64_t before = call.kept_layout().take().size;
  const int64_t after = make_layout(call.sizes, {&strides, &dense}, is_kept).take().size;
  return before < kLongLoop && after >= kLongLoop ? std::optional(dense) : std::nullopt;
}

void reduce_as_asked(const ReduceCall& call) {
  const NanIndex nan_index = call.skips_nan ? NanIndex::kNone : NanIndex::kOwn;
  const std::optional<Dims> strides = better_strides(call);
  if (!strides) {
    reduce(call, nan_index);
    return;
  }
  Dims sizes = call.sizes;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    sizes[dim] = call.is_reduced(dim) ? 1 : sizes[dim];
  }
  const auto stand_in = [&](const Output& out, Scratch& scratch) -> Output {
    const int64_t bytes = element_count(sizes) * size_of(out.dtype);
    return {out.data != nullptr ? scratch.reserve(bytes) : nullptr, out.dtype, *strides};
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

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::ReduceKernels evox_ops::ReduceKernels::kCpu{cpu::reduce_as_asked};
