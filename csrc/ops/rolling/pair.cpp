// rolling_pair. Compiled graphs call the kernel too.

#include "ops/rolling/pair.h"

#include <algorithm>
#include <utility>

#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/reduce/reduce.h"

namespace evox_ops::ops {
namespace {

constexpr size_t kPairArguments = 9;

at::SymDimVector checked_pair_sizes(const Tensor& x, const Tensor& y) {
  check_tensor(kRollingPair, {"x"}, x);
  check_tensor(kRollingPair, {"y"}, y);
  at::SymDimVector sizes(x.sym_sizes());
  broadcast_with(kRollingPair, {"y"}, y.sym_sizes(), sizes);
  return sizes;
}

at::Device device_of_pair(const Tensor& x, const Tensor& y) {
  CommonDevice device(kRollingPair);
  device.add({"x"}, x);
  device.add({"y"}, y);
  return device.get();
}

// With all the dims. Only a 0-d operand gives way to the other's dtype, since the kernels read each
// as it is.
Tensor aligned_operand(Tensor operand, const Tensor& other, at::Device device) {
  if (operand.dim() == 0 && other.dim() > 0 && other.is_floating_point()) {
    operand = with_plain_bools(operand).to(other.scalar_type());
  }
  operand = on_device(operand, device);
  while (operand.dim() < std::max<int64_t>(other.dim(), 1)) {
    operand = operand.unsqueeze(0);
  }
  return operand;
}

std::pair<c10::SymInt, c10::SymInt> pads_of_pair(const c10::IValue& padding,
                                                 const c10::SymInt& size,
                                                 const c10::SymInt& window,
                                                 const c10::SymInt& stride) {
  if (padding.isString()) {
    return named_pads(parse_padding(kRollingPair, padding.toStringView()), size, window, stride);
  }
  const std::vector<c10::SymInt> pads = padding.toSymIntVector();
  EVOX_CHECK(ValueError, pads.size() == 2, kRollingPair, "padding is ", c10::SymIntArrayRef(pads),
             ", expected a low and a high pad");
  return {pads[0], pads[1]};
}

template <bool kIsComposite>
void rolling_pair(const c10::OperatorHandle& /*op*/, Stack* stack) {
  const auto arguments = torch::jit::last(*stack, kPairArguments);
  const Tensor& x = arguments[0].toTensor();
  const Tensor& y = arguments[1].toTensor();
  at::SymDimVector sizes = checked_pair_sizes(x, y);
  const at::Device device = device_of_pair(x, y);
  // As in torch, a 0-d tensor passes for a 1-d one.
  const bool is_0d = sizes.empty();
  if (is_0d) {
    sizes.emplace_back(1);
  }
  const c10::SymInt window = arguments[3].toSymInt();
  const int64_t dim = wrap_dim(kRollingPair, arguments[4].toInt(), std::ssize(sizes));
  const c10::SymInt stride = arguments[5].toSymInt();
  const auto [low, high] = pads_of_pair(arguments[6], sizes[dim], window, stride);
  const auto request =
      PairRequest::of(sizes, arguments[2].toStringView(), dim, {window, stride, low, high},
                      arguments[7].isNone() ? window : arguments[7].toSymInt(),
                      check_correction(kRollingPair, arguments[8].toScalar()));
  EVOX_CHECK_SYM(request.min_count.sym_le(window), kRollingPair, "min_count is ", request.min_count,
                 ", expected at most the window's ", window, " positions");
  EVOX_CHECK(ValueError, !is_0d || request.windows.out_size() == 1, kRollingPair,
             "window and padding give ", request.windows.out_size(),
             " windows, expected one for 0-d inputs");
  const Tensor first = aligned_operand(x, y, device);
  const Tensor second = aligned_operand(y, x, device);
  Tensor out = request.with_all_digits(first, second, [&](const Tensor& a) {
    return request.with_all_digits(second, first, [&](const Tensor& b) {
      return kIsComposite ? request.call(a, b) : request.compute(a, b);
    });
  });
  torch::jit::drop(*stack, kPairArguments);
  stack->emplace_back(is_0d ? out.squeeze(0) : std::move(out));
}

Tensor private_rolling_pair(const Tensor& x,
                            const Tensor& y,
                            Name function,
                            int64_t dim,
                            c10::SymIntArrayRef geometry,
                            c10::SymInt min_count,
                            double correction) {
  at::SymDimVector sizes = checked_pair_sizes(x, y);
  EVOX_CHECK(ValueError, x.dim() == y.dim() && x.dim() > 0, kRollingPair, "x and y have ", x.dim(),
             " and ", y.dim(), " dims, expected the same number, and at least one");
  device_of_pair(x, y);
  return PairRequest::of(std::move(sizes), function, dim, geometry, std::move(min_count),
                         correction)
      .compute(x, y);
}

// From the Python function's own spellings, for scripts and for entries.
void respell_rolling_pair(const c10::OperatorHandle& /*op*/, Stack* stack) {
  static const auto kNamed = find_overload("rolling_pair", "");
  static const auto kFlat = find_overload("rolling_pair", "pads");
  c10::IValue& padding = torch::jit::peek(*stack, 6, kPairArguments);
  if (padding.isList() && !padding.isIntList()) {
    padding = flatten_pairs(kRollingPair, padding, 1);
  }
  (padding.isString() ? kNamed : kFlat).callBoxed(stack);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  const char* const start = "(Tensor x, Tensor y, str function, ";
  for (const auto& [overload, options] :
       {std::pair("", "int dim=-1, SymInt stride=1, str padding=\"CAUSAL\""),
        {".pads", "int dim, SymInt stride, SymInt[] padding"}}) {
    Operator(library, c10::str("rolling_pair", overload, start, "SymInt window, ", options,
                               ", SymInt? min_count=None, Scalar correction=1) -> Tensor"))
        .composite(Boxed<rolling_pair<true>>{})
        .kernel(Boxed<rolling_pair<false>>{})
        .batched_by_composite();
  }
  Operator(library, c10::str("_rolling_pair", start,
                             "int dim, SymInt[] geometry, SymInt min_count, float correction) -> "
                             "Tensor"))
      .kernel(TORCH_FN(private_rolling_pair))
      .autograd(Boxed<differentiate<kRollingPairFormula>>{});
  for (const auto& [overload, padding] : {std::pair("named", "str padding=\"CAUSAL\""),
                                          {"lists", "int[][] padding"},
                                          {"tuples", "(int, int)[] padding"},
                                          {"flat", "int[] padding"}}) {
    Operator(library, c10::str("_spelled_rolling_pair.", overload, start,
                               "int window, int dim=-1, int stride=1, ", padding,
                               ", int? min_count=None, Scalar correction=1) -> Tensor"))
        .respelled_by<respell_rolling_pair>();
  }
}

}  // namespace evox_ops::ops
