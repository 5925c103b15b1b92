
#include <utility>

#include "core/pair/kernels.h"
#include "ops/base/devices.h"
#include "ops/base/names.h"
#include "ops/base/tensors.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/request.h"
#include "ops/rolling/pair.h"

namespace evox_ops::ops {
namespace {

// In the enum's order.
const std::vector<Named<PairStatistic>>& pair_names() {
  static const std::vector<Named<PairStatistic>> kNames{{"cov", PairStatistic::kCov},
                                                        {"corr", PairStatistic::kCorr},
                                                        {"slope", PairStatistic::kSlope}};
  return kNames;
}

}  // namespace

PairRequest PairRequest::of(at::SymDimVector sizes,
                            Name function,
                            int64_t dim,
                            c10::SymIntArrayRef geometry,
                            c10::SymInt min_count,
                            double correction) {
  EVOX_CHECK(ValueError, geometry.size() == 4, kRollingPair, "geometry is ", geometry,
             ", expected four numbers");
  dim = wrap_dim(kRollingPair, dim, std::ssize(sizes));
  WindowDim windows = checked_dim(kRollingPair, sizes[dim], geometry);
  EVOX_CHECK_SYM(min_count.sym_ge(0), kRollingPair, "min_count is ", min_count,
                 ", expected at least 0");
  return {parse_name(kRollingPair, "function", function, pair_names()),
          std::move(sizes),
          dim,
          std::move(windows),
          std::move(min_count),
          check_correction(kRollingPair, correction)};
}

PairRequest PairRequest::of(const Call& call) {
  at::SymDimVector sizes = call.shapes[0];
  broadcast_with(kRollingPair, {"y"}, call.shapes[1], sizes);
  return of(std::move(sizes), call.options[0].toStringView(), call.options[1].toInt(),
            call.options[2].toSymIntVector(), call.options[3].toSymInt(),
            call.options[4].toDouble());
}

std::vector<c10::SymInt> PairRequest::geometry() const {
  return {windows.window, windows.stride, windows.low, windows.high};
}

WindowPass PairRequest::to_pass() const {
  const at::IntArrayRef concrete = C10_AS_INTARRAYREF_SLOW(sizes);
  return {c10::multiply_integers(concrete.slice(0, dim)), windows.to_axis(),
          c10::multiply_integers(concrete.slice(dim + 1))};
}

Tensor PairRequest::call(const Tensor& x, const Tensor& y) const {
  static const auto kPrivate =
      find_operator<Tensor(const Tensor&, const Tensor&, Name, int64_t, c10::SymIntArrayRef,
                           c10::SymInt, double)>("_rolling_pair");
  return kPrivate.call(x, y, pair_names()[static_cast<size_t>(statistic)].name, dim, geometry(),
                       min_count, correction);
}

Tensor PairRequest::without_level(const Tensor& operand) const {
  if (operand.scalar_type() != at::kLong || TORCH_GUARD_OR_FALSE(operand.sym_numel().sym_eq(0))) {
    return operand;
  }
  const Tensor least = operand.amin(dim, /*keepdim=*/true);
  return operand.sub(least.clamp_min(0).minimum(operand.amax(dim, /*keepdim=*/true)));
}

Tensor PairRequest::compute(const Tensor& x, const Tensor& y) const {
  const at::ScalarType promoted = c10::promoteTypes(x.scalar_type(), y.scalar_type());
  const at::ScalarType dtype = value_dtype(Domain::kReal, promoted);
  at::SymDimVector out_sizes = sizes;
  out_sizes[dim] = windows.out_size();
  Tensor out = allocate_result(kRollingPair, out_sizes, x.options().dtype(dtype));
  if (!needs_values(out)) {
    return out;
  }
  if (windows.size == 0) {
    return out.fill_(kNan<double>);
  }
  check_fits_memory(kRollingPair, sizes, at::kByte);
  const WindowPass pass = to_pass();
  // A view, unless the dims on one side of `dim` do not merge.
  const auto in_three_dims = [&](const Tensor& operand) {
    return without_level(without_repeats(operand))
        .expand_symint(sizes)
        .reshape({pass.outer, pass.axis.size, pass.inner});
  };
  const Tensor first = in_three_dims(x);
  const Tensor second = in_three_dims(y);
  Output target = as_output(out);
  target.strides = row_major_strides({pass.outer, pass.axis.out_size, pass.inner});
  const auto least = static_cast<double>(min_count.max(1).expect_int());
  OnDevice<PairKernels>(kRollingPair, x.device())
      ->fold({{statistic, least, correction}, pass, as_input(first), as_input(second), target});
  return out;
}

}  // namespace evox_ops::ops
