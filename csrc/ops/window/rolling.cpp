// rolling. Compiled graphs call the kernel too.

#include "ops/window/rolling.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "ops/base/names.h"
#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/request.h"
#include "ops/window/call.h"
#include "ops/window/window.h"

namespace evox_ops::ops {
namespace {

enum class Padding : uint8_t { kCausal, kValid, kSame, kSameLower };

std::pair<c10::SymInt, c10::SymInt> named_pads(Name name,
                                               const c10::SymInt& size,
                                               const c10::SymInt& window,
                                               const c10::SymInt& stride) {
  static const std::vector<Named<Padding>> kNames{{"causal", Padding::kCausal},
                                                  {"valid", Padding::kValid},
                                                  {"same", Padding::kSame},
                                                  {"same_lower", Padding::kSameLower}};
  const Padding padding = parse_name(kRolling, "padding", name, kNames);
  // What is not positive is refused later.
  if (padding == Padding::kValid || TORCH_GUARD_OR_FALSE(window.sym_lt(1)) ||
      TORCH_GUARD_OR_FALSE(stride.sym_lt(1))) {
    return {0, 0};
  }
  c10::SymInt total = window - 1;
  if (padding == Padding::kCausal) {
    return {total, 0};
  }
  if (stride.maybe_as_int() != 1) {
    total = total - (TORCH_GUARD_OR_FALSE(size.sym_eq(0)) ? stride - 1 : (size - 1) % stride);
    // Only where it matters, since a symbolic max ties an exported program to one remainder.
    total = TORCH_STATICALLY_KNOWN_TRUE(window.sym_ge(stride)) ? total : total.max(0);
  }
  const c10::SymInt less = total / 2;
  return padding == Padding::kSame ? std::pair(less, total - less) : std::pair(total - less, less);
}

std::vector<c10::SymInt> one_or_more(const c10::IValue& numbers) {
  return numbers.isList() ? numbers.toSymIntVector() : std::vector{numbers.toSymInt()};
}

// `arguments` are window, dim, stride and padding.
std::vector<c10::SymInt> geometry_of(c10::SymIntArrayRef sizes,
                                     at::IntArrayRef dims,
                                     c10::ArrayRef<c10::IValue> arguments) {
  const std::vector<c10::SymInt> windows = one_or_more(arguments[0]);
  const std::vector<c10::SymInt> strides = one_or_more(arguments[2]);
  const c10::IValue& padding = arguments[3];
  const auto pads = padding.isString() ? std::vector<c10::SymInt>() : padding.toSymIntVector();
  const auto check_length = [&](bool fits, Name name, c10::SymIntArrayRef list, Name each) {
    EVOX_CHECK(ValueError, fits, kRolling, name, " is ", list, ", expected ", each,
               " for each of dim ", dims);
  };
  check_length(windows.size() == dims.size(), "window", windows, "a length");
  check_length(strides.size() == dims.size() || strides.size() == 1, "stride", strides,
               "one step for all or one");
  check_length(padding.isString() || pads.size() == 2 * dims.size(), "padding", pads,
               "a low and a high pad");
  if (padding.isString() && dims.empty()) {
    named_pads(padding.toStringView(), 1, 1, 1);
  }
  std::vector<c10::SymInt> geometry;
  for (size_t i = 0; i < dims.size(); ++i) {
    const c10::SymInt& size = sizes[wrap_dim(kRolling, dims[i], std::ssize(sizes))];
    const c10::SymInt& stride = strides[std::min(i, strides.size() - 1)];
    const auto [low, high] = padding.isString()
                                 ? named_pads(padding.toStringView(), size, windows[i], stride)
                                 : std::pair(pads[2 * i], pads[2 * i + 1]);
    geometry.insert(geometry.end(), {windows[i], stride, low, high});
  }
  return geometry;
}

at::ScalarType result_dtype(Statistic statistic, at::ScalarType input) {
  const StatisticTraits traits = traits_of(statistic);
  if (traits.is_indexed || statistic == Statistic::kCount) {
    return at::kLong;
  }
  if (traits.is_selection || at::isFloatingType(input)) {
    return input;
  }
  return traits.is_real ? c10::get_default_dtype_as_scalartype() : at::kLong;
}

// Whether the result has no NaN or -1 for a short window.
bool folds_short_windows(Statistic statistic, const Tensor& input) {
  return !input.is_floating_point() &&
         (statistic == Statistic::kSum || statistic == Statistic::kMin ||
          statistic == Statistic::kMax);
}

void check_input(const Tensor& input, const RollingRequest& request) {
  const StatisticTraits traits = traits_of(request.statistic);
  EVOX_CHECK(TypeError, traits.is_selection || !is_wide_unsigned(input.scalar_type()), kRolling,
             "input has dtype ", dtype_name(input.scalar_type()),
             ", expected another for function '", traits.name,
             "': only max, min, argmax and argmin take it");
  if (folds_short_windows(request.statistic, input)) {
    EVOX_CHECK_SYM(request.min_count.sym_le(1), kRolling, "min_count is ", request.min_count,
                   ", expected at most 1, since the ", traits.name, " of ",
                   dtype_name(input.scalar_type()), " has no NaN to give");
  }
}

void rolling(const c10::OperatorHandle& /*op*/, Stack* stack) {
  constexpr size_t kArguments = 8;
  const auto arguments = torch::jit::last(*stack, kArguments);
  const Tensor& given = arguments[0].toTensor();
  check_tensor(kRolling, {"input"}, given, Also::kWideUnsigned);
  const at::DimVector dims =
      arguments[3].isList() ? arguments[3].toDimVector() : at::DimVector{arguments[3].toInt()};
  // As in torch, a 0-d tensor passes for a 1-d one.
  const Tensor input = given.dim() == 0 ? given.unsqueeze(0) : given;
  const bool has_min_count = !arguments[6].isNone();
  RollingRequest request =
      RollingRequest::of(input.sym_sizes(), arguments[1].toStringView(), dims,
                         geometry_of(input.sym_sizes(), dims, arguments.slice(2, 4)),
                         has_min_count ? arguments[6].toSymInt() : 0,
                         check_correction(kRolling, arguments[7].toScalar()));
  if (request.statistic != Statistic::kCount) {
    const c10::SymInt positions = request.positions();
    EVOX_CHECK_SYM(request.min_count.sym_le(positions), kRolling, "min_count is ",
                   request.min_count, ", expected at most the window's ", positions, " positions");
    if (!has_min_count && !folds_short_windows(request.statistic, input)) {
      request.min_count = positions;
    }
  }
  check_input(input, request);
  EVOX_CHECK(ValueError, given.dim() > 0 || request.shape.out_sizes()[0] == 1, kRolling,
             "window and padding give ", request.shape.out_sizes()[0],
             " windows, expected one for a 0-d input");
  Tensor out = request.call(input);
  out = given.dim() == 0 ? out.squeeze(0) : out;
  torch::jit::drop(*stack, kArguments);
  stack->emplace_back(std::move(out));
}

Tensor extreme_integers(const Tensor& input, const RollingRequest& request) {
  const bool is_max = request.statistic == Statistic::kMax;
  const Tensor worst = to_tensor(is_max ? kLowest<double> : kHighest<double>, input.options());
  return call_reduce_window(input.contiguous(), worst,
                            is_max ? Computation::kMax : Computation::kMin, request.shape);
}

// Whether the windows are slices that share no element, and that any NaN makes NaN.
bool is_plain_reduction(const Tensor& input, const RollingRequest& request) {
  const auto has_slices = [](const WindowDim& dim) {
    return dim.stride >= dim.window && dim.size >= dim.window && dim.low == 0 && dim.high == 0;
  };
  return request.statistic != Statistic::kCount && !traits_of(request.statistic).is_indexed &&
         (input.is_floating_point() ? request.needs_whole_windows()
                                    : request.min_count <= request.positions()) &&
         std::all_of(request.shape.dims().begin(), request.shape.dims().end(), has_slices);
}

Tensor reduce_slices(Tensor slices, const RollingRequest& request) {
  at::DimVector within;
  for (const int64_t named : request.dims) {
    const WindowDim& dim = request.shape.dims()[named];
    within.push_back(slices.dim());
    slices = slices.unfold(named, dim.window.expect_int(), dim.stride.min(dim.size).expect_int());
  }
  const Request reduction{.op = kRolling,
                          .reduction = parse_reduction(traits_of(request.statistic).name),
                          .dims = within,
                          .keepdim = false,
                          .correction = request.correction};
  return std::get<0>(run_kernel(reduction, slices, Wanted::kValues));
}

Tensor compute_statistic(const Tensor& input, const RollingRequest& request);

// The kernels number the elements only of dims that are neighbours.
Tensor indices_in_scattered_dims(const Tensor& input, RollingRequest request) {
  at::DimVector order(input.dim());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](int64_t dim) {
    return !std::binary_search(request.dims.begin(), request.dims.end(), dim);
  });
  request.shape = request.shape.permuted(order);
  std::iota(request.dims.begin(), request.dims.end(), input.dim() - std::ssize(request.dims));
  return compute_statistic(input.permute(order), request).permute(inverse_of(order)).contiguous();
}

Tensor compute_statistic(const Tensor& input, const RollingRequest& request) {
  const Statistic statistic = request.statistic;
  const StatisticTraits traits = traits_of(statistic);
  const at::IntArrayRef dims = request.dims;
  const bool folds_integers = folds_short_windows(statistic, input);
  const at::ScalarType dtype = result_dtype(statistic, input.scalar_type());
  check_fits_memory(kRolling, request.shape.out_sizes(), dtype);
  if (is_plain_reduction(input, request)) {
    return reduce_slices(input, request);
  }
  if (folds_integers && traits.is_selection) {
    return extreme_integers(input, request);
  }
  if (traits.is_indexed && !dims.empty() && dims.back() - dims.front() >= std::ssize(dims)) {
    return indices_in_scattered_dims(input, request);
  }
  Tensor out =
      allocate_windows(kRolling, /*is_meta=*/false, request.shape, input.options().dtype(dtype));
  WindowCall call{Computation::kAdd,
                  folds_integers ? WindowResult::kValues : WindowResult::kStatistic};
  call.init = as_constant(0, at::kLong, 0);
  call.rolling = {statistic, request.min_count.expect_int(), request.correction};
  if (!dims.empty() && input.numel() > 0) {
    const at::IntArrayRef sizes = input.sizes();
    call.rolling.index_step = c10::multiply_integers(sizes.slice(dims.back() + 1));
    call.rolling.index_count =
        c10::multiply_integers(sizes.slice(dims.front())) / call.rolling.index_step;
  }
  // float64 would round the spread of large int64 values away.
  const bool shifts = input.scalar_type() == at::kLong && traits.is_real &&
                      statistic != Statistic::kMean && out.numel() > 0;
  const Tensor source = shifts ? input.sub(common_part(input, dims)) : input;
  const bool is_value = folds_integers || out.is_floating_point();
  run_window_kernel(kRolling, std::move(call), source, request.shape, is_value ? out : Tensor(),
                    is_value ? Tensor() : out);
  return out;
}

template <bool kIsMeta>
Tensor private_rolling(const Tensor& input,
                       Name function,
                       at::IntArrayRef dims,
                       c10::SymIntArrayRef geometry,
                       c10::SymInt min_count,
                       double correction) {
  check_tensor(kRolling, {"input"}, input, Also::kWideUnsigned);
  const auto request = RollingRequest::of(input.sym_sizes(), function, dims, geometry,
                                          std::move(min_count), correction);
  check_input(input, request);
  const at::ScalarType dtype = result_dtype(request.statistic, input.scalar_type());
  return kIsMeta ? allocate_windows(kRolling, kIsMeta, request.shape, input.options().dtype(dtype))
                 : compute_statistic(input, request);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  // From Python, torch takes no single number for a SymInt[1].
  for (const auto& [overload, options] :
       {std::pair("", "SymInt window, int dim=-1, SymInt stride=1, str padding=\"CAUSAL\""),
        {".dims", "SymInt[1] window, int[1] dim=-1, SymInt[1] stride=1, str padding=\"CAUSAL\""},
        {".pads", "SymInt[1] window, int[1] dim, SymInt[1] stride, SymInt[] padding"}}) {
    Operator(library, c10::str("rolling", overload, "(Tensor input, str function, ", options,
                               ", SymInt? min_count=None, Scalar correction=1) -> Tensor"))
        .composite(Boxed<rolling>{})
        .kernel(Boxed<rolling>{})
        .batched_by_composite();
  }
  Operator(library,
           "_rolling(Tensor input, str function, int[] dims, SymInt[] geometry, SymInt min_count, "
           "float correction) -> Tensor")
      .kernel(TORCH_FN(private_rolling<false>))
      .meta(TORCH_FN(private_rolling<true>))
      .autograd(Boxed<differentiate<kRollingFormula>>{});
}

}  // namespace evox_ops::ops
