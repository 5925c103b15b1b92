// rolling. Compiled graphs call the kernel too.

#include "ops/rolling/rolling.h"

#include <algorithm>
#include <vector>

#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/reduce/reduce.h"

namespace evox_ops::ops {
namespace {

constexpr size_t kArguments = 9;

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
  const auto named = padding.isString()
                         ? std::optional(parse_padding(kRolling, padding.toStringView()))
                         : std::nullopt;
  std::vector<c10::SymInt> geometry;
  for (size_t i = 0; i < dims.size(); ++i) {
    const c10::SymInt& size = sizes[wrap_dim(kRolling, dims[i], std::ssize(sizes))];
    const c10::SymInt& stride = strides[std::min(i, strides.size() - 1)];
    const auto [low, high] = named ? named_pads(*named, size, windows[i], stride)
                                   : std::pair(pads[2 * i], pads[2 * i + 1]);
    geometry.insert(geometry.end(), {windows[i], stride, low, high});
  }
  return geometry;
}

void check_input(const Tensor& input, const RollingRequest& request) {
  const StatisticTraits traits = traits_of(request.statistic);
  EVOX_CHECK(TypeError, traits.is_selection || !is_wide_unsigned(input.scalar_type()), kRolling,
             "input has dtype ", dtype_name(input.scalar_type()),
             ", expected another for function '", traits.name,
             "': only max, min, argmax and argmin take it");
  const bool takes_any_dims = !traits.is_order || is_quantile(request.statistic);
  EVOX_CHECK(ValueError, takes_any_dims || request.dims.size() == 1, kRolling, "dim is ",
             at::IntArrayRef(request.dims), ", expected one dim for function '", traits.name, "'");
}

// Whether some window may have fewer than min_count elements. So that the result's dtype does not
// depend on the input's size, it assumes the worst.
bool may_be_short(const RollingRequest& request, const c10::IValue& padding) {
  const bool needs_several = TORCH_GUARD_OR_TRUE(request.min_count.sym_gt(1));
  // The others have a value for a window of only padding.
  if (!needs_several && request.statistic != Statistic::kLast) {
    return false;
  }
  if (padding.isString()) {
    return needs_several && parse_padding(kRolling, padding.toStringView()) != Padding::kValid;
  }
  at::SymDimVector inside;
  for (const WindowDim& dim : request.shape.dims()) {
    inside.push_back((dim.window - dim.low.max(0) - dim.high.max(0)).max(0));
  }
  return TORCH_GUARD_OR_TRUE(positions_of(inside).sym_lt(needs_several ? request.min_count : 1));
}

// A min_count of None lets the sum, min and max of integers fold what a window holds, since models
// saved with 0.2.0 may use them as integers. New calls come through with_whole_windows.
template <bool kIsComposite>
void rolling(const c10::OperatorHandle& /*op*/, Stack* stack) {
  const auto arguments = torch::jit::last(*stack, kArguments);
  const Tensor& given = arguments[0].toTensor();
  check_tensor(kRolling, {"input"}, given, Also::kWideUnsigned);
  const at::DimVector dims =
      arguments[3].isList() ? arguments[3].toDimVector() : at::DimVector{arguments[3].toInt()};
  // As in torch, a 0-d tensor passes for a 1-d one.
  Tensor input = given.dim() == 0 ? given.unsqueeze(0) : given;
  const bool has_min_count = !arguments[6].isNone();
  RollingRequest request = RollingRequest::of(
      input.sym_sizes(), arguments[1].toStringView(), dims,
      geometry_of(input.sym_sizes(), dims, arguments.slice(2, 4)),
      has_min_count ? arguments[6].toSymInt() : 0,
      check_correction(kRolling, arguments[7].toScalar()), arguments[8].toOptional<at::Scalar>());
  const bool is_of_integers = folds_short_windows(request.statistic, input);
  if (request.statistic != Statistic::kCount) {
    const c10::SymInt positions = request.positions();
    EVOX_CHECK_SYM(request.min_count.sym_le(positions), kRolling, "min_count is ",
                   request.min_count, ", expected at most the window's ", positions, " positions");
    if (!has_min_count && (!is_of_integers || request.statistic == Statistic::kLast)) {
      request.min_count = positions;
    }
  }
  check_input(input, request);
  if (is_of_integers && may_be_short(request, arguments[5])) {
    input = with_plain_bools(input).to(at::kDouble);
  } else if (is_of_integers) {
    request.min_count = 0;
  }
  EVOX_CHECK(ValueError, given.dim() > 0 || request.shape.out_sizes()[0] == 1, kRolling,
             "window and padding give ", request.shape.out_sizes()[0],
             " windows, expected one for a 0-d input");
  if (kIsComposite && request.statistic == Statistic::kRank) {
    input = as_fixed(input);
  }
  Tensor out = kIsComposite ? request.call(input) : request.compute(input);
  out = given.dim() == 0 ? out.squeeze(0) : out;
  torch::jit::drop(*stack, kArguments);
  stack->emplace_back(std::move(out));
}

Tensor private_rolling(const Tensor& input,
                       Name function,
                       at::IntArrayRef dims,
                       c10::SymIntArrayRef geometry,
                       c10::SymInt min_count,
                       double correction,
                       const std::optional<at::Scalar>& q) {
  check_tensor(kRolling, {"input"}, input, Also::kWideUnsigned);
  const auto request = RollingRequest::of(input.sym_sizes(), function, dims, geometry,
                                          std::move(min_count), correction, q);
  check_input(input, request);
  if (folds_short_windows(request.statistic, input)) {
    EVOX_CHECK_SYM(request.min_count.sym_le(1), kRolling, "min_count is ", request.min_count,
                   ", expected at most 1, since the ", function, " of ",
                   dtype_name(input.scalar_type()), " has no NaN to give");
  }
  return compute_statistic(input, request);
}

// Makes the window's size the min_count, if that is None.
void ask_for_whole_windows(Stack* stack) {
  c10::IValue& min_count = torch::jit::peek(*stack, 6, kArguments);
  if (min_count.isNone()) {
    min_count = positions_of(one_or_more(torch::jit::peek(*stack, 2, kArguments)));
  }
}

// A saved call leaves its defaults out, so only another operator can give one a new meaning.
void with_whole_windows(const c10::OperatorHandle& op, Stack* stack) {
  ask_for_whole_windows(stack);
  find_overload("rolling", op.operator_name().overload_name).callBoxed(stack);
}

// From the Python function's own spellings, for scripts and for entries.
void respell_rolling(const c10::OperatorHandle& /*op*/, Stack* stack) {
  static const auto kAlongOneDim = find_overload("rolling", "");
  static const auto kNamed = find_overload("rolling", "dims");
  static const auto kFlat = find_overload("rolling", "pads");
  const auto arguments = stack->end() - kArguments;
  c10::IValue& padding = arguments[5];
  if (padding.isList() && !padding.isIntList()) {
    padding = flatten_pairs(kRolling, padding, arguments[3].toListRef().size());
  }
  ask_for_whole_windows(stack);
  (arguments[2].isInt() ? kAlongOneDim : (padding.isString() ? kNamed : kFlat)).callBoxed(stack);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  // From Python, torch takes no single number for a SymInt[1].
  for (const auto& [overload, options] :
       {std::pair("", "SymInt window, int dim=-1, SymInt stride=1, str padding=\"CAUSAL\""),
        {".dims", "SymInt[1] window, int[1] dim=-1, SymInt[1] stride=1, str padding=\"CAUSAL\""},
        {".pads", "SymInt[1] window, int[1] dim, SymInt[1] stride, SymInt[] padding"}}) {
    const std::string rest =
        c10::str(overload, "(Tensor input, str function, ", options,
                 ", SymInt? min_count=None, Scalar correction=1, Scalar? q=None) -> Tensor");
    Operator(library, "rolling" + rest)
        .composite(Boxed<rolling<true>>{})
        .kernel(Boxed<rolling<false>>{})
        .batched_by_composite();
    Operator(library, "_rolling_v2" + rest)
        .composite(Boxed<with_whole_windows>{})
        .batched_by_composite();
  }
  Operator(library,
           "_rolling(Tensor input, str function, int[] dims, SymInt[] geometry, SymInt min_count, "
           "float correction, Scalar? q=None) -> Tensor")
      .kernel(TORCH_FN(private_rolling))
      .autograd(Boxed<differentiate<kRollingFormula>>{});
  const std::string lists = "int[1] window, int[1] dim=-1, int[1] stride=1, ";
  for (const auto& [name, options] : std::vector<std::pair<std::string, std::string>>{
           {"one_dim", "int window, int dim=-1, int stride=1, str padding=\"CAUSAL\""},
           {"named", lists + "str padding=\"CAUSAL\""},
           {"lists", lists + "int[][] padding"},
           {"tuples", lists + "(int, int)[] padding"},
           {"flat", lists + "int[] padding"}}) {
    Operator(library,
             c10::str("_spelled_rolling.", name, "(Tensor input, str function, ", options,
                      ", int? min_count=None, Scalar correction=1, Scalar? q=None) -> Tensor"))
        .respelled_by<respell_rolling>();
  }
}

}  // namespace evox_ops::ops
