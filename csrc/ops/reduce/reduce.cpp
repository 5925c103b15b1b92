// reduce, nanmin and nanmax. Their composites call the kernel too, since the reductions that
// Inductor generates for the CPU are several times slower.

#include "ops/reduce/reduce.h"

#include <ATen/ops/empty.h>

#include <array>
#include <cmath>
#include <tuple>
#include <vector>

#include "ops/base/names.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

constexpr Name kOp = "reduce";

constexpr auto kNames = std::to_array<Named<Reduction>>({
    {"argmax", Reduction::kArgMax},
    {"argmin", Reduction::kArgMin},
    {"average", Reduction::kAverage},
    {"l1", Reduction::kL1},
    {"l2", Reduction::kL2},
    {"log_sum", Reduction::kLogSum},
    {"log_sum_exp", Reduction::kLogSumExp},
    {"max", Reduction::kMax},
    {"min", Reduction::kMin},
    {"multiply", Reduction::kMultiply},
    {"sum", Reduction::kSum},
    {"sum_square", Reduction::kSumSquare},
    {"mean", Reduction::kAverage},
    {"prod", Reduction::kMultiply},
    {"logsumexp", Reduction::kLogSumExp},
    // For _reduce alone.
    {"nanargmax", Reduction::kNanArgMax},
    {"nanargmin", Reduction::kNanArgMin},
});
constexpr std::span<const Named<Reduction>> kPublicNames(kNames.data(), kNames.size() - 2);

// A reduction whose arguments have been checked.
struct Request {
  Name op;
  Reduction reduction;
  at::DimVector dims;  // ascending
  bool keepdim;

  bool reduces(int64_t dim) const {
    return std::binary_search(dims.begin(), dims.end(), dim);
  }

  template <class Size>
  auto result_shape(c10::ArrayRef<Size> sizes, bool keeps_dims) const {
    c10::SmallVector<Size, at::kDimVectorStaticSize> shape;
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
      if (!reduces(dim) || keeps_dims) {
        shape.push_back(reduces(dim) ? Size(1) : sizes[dim]);
      }
    }
    return shape;
  }

  // Drops the reduced dims from a result that has them, if asked to.
  Tensor shaped(const Tensor& result) const {
    return keepdim ? result : drop_dims(result, dims);
  }
};

Request check_reduction(Name op,
                        Argument argument,
                        const Tensor& input,
                        Reduction reduction,
                        at::OptionalIntArrayRef dims,
                        bool keepdim) {
  check_tensor(op, argument, input, is_selection(reduction) ? Also::kWideUnsigned : Also::kNone);
  Request request{op, reduction, {}, keepdim};
  for (int64_t i = 0; i < (dims ? std::ssize(*dims) : input.dim()); ++i) {
    request.dims.push_back(dims ? wrap_dim(op, (*dims)[i], input.dim()) : i);
  }
  std::sort(request.dims.begin(), request.dims.end());
  const auto* repeated = std::adjacent_find(request.dims.begin(), request.dims.end());
  EVOX_CHECK(ValueError, repeated == request.dims.end(), op, "dim is ", *dims,
             ", expected no repeated dim but got ", *repeated, " twice");
  if (input.dim() == 0) {
    request.dims.clear();
  }
  for (const int64_t dim : request.dims) {
    EVOX_CHECK(
        ValueError,
        !is_indexed(reduction) || input.sym_size(dim).sym_gt(0).expect_true(__FILE__, __LINE__), op,
        "dim ", dim, " of ", argument, " has size 0, expected an element to pick");
  }
  return request;
}

at::ScalarType value_dtype(Reduction reduction, at::ScalarType input) {
  if (is_selection(reduction) || at::isFloatingType(input)) {
    return input;
  }
  return is_always_floating(reduction) ? c10::get_default_dtype_as_scalartype() : at::kLong;
}

at::Scalar result_over_nothing(Reduction reduction, DType input) {
  return visit_reduction(reduction, accumulator_dtype(reduction, input, 0),
                         [&]<class R, class T>() {
                           const T result = R::finish(R::template identity<T>(), 0);
                           return visit_stored(input, [&]<class Stored>() {
                             if constexpr (kIsExcess<Stored> && std::is_integral_v<T>) {
                               return at::Scalar(convert<Stored>(result).bits);
                             } else {
                               return at::Scalar(result);
                             }
                           });
                         });
}

enum class Wanted : uint8_t { kValues, kIndices, kBoth };

std::tuple<Tensor, Tensor> run_kernel(const Request& request, const Tensor& input, Wanted wanted);

// An expanded tensor can have more elements than could ever be visited. Beyond this many, each
// stored element is visited once.
constexpr int64_t kMaxRepeatedVisits = int64_t{1} << 33U;

Tensor without_repeats(Tensor tensor) {
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    tensor = tensor.stride(dim) == 0 ? tensor.narrow(dim, 0, 1) : tensor;
  }
  return tensor;
}

// The result for a slice that holds each element `copies` times, from that for one copy.
Tensor for_copies(Reduction reduction, const Tensor& once, int64_t copies) {
  switch (reduction) {
    case Reduction::kSum:
    case Reduction::kSumSquare:
    case Reduction::kL1:
      return once.mul(copies);
    case Reduction::kMultiply:
      // As a float64, a large odd exponent would turn even.
      return once.pow(copies - copies % 2).mul(once.pow(copies % 2));
    case Reduction::kL2:
      return once.mul(std::sqrt(copies));
    case Reduction::kLogSum:
    case Reduction::kLogSumExp:
      return once.add(std::log(copies));
    default:
      return once;
  }
}

// Fills those of `values` and `indices` that are defined. `stored` is `input` without repeats.
void reduce_expanded(Request request,
                     const Tensor& input,
                     const Tensor& stored,
                     Wanted wanted,
                     const Tensor& values,
                     const Tensor& indices) {
  request.keepdim = true;
  const auto shape = request.result_shape(input.sizes(), /*keeps_dims=*/true);
  const bool rounds =
      values.defined() && values.is_floating_point() && !is_selection(request.reduction);
  auto [once, picks] = run_kernel(request, rounds ? stored.to(at::kDouble) : stored, wanted);
  if (values.defined()) {
    int64_t copies = 1;
    for (const int64_t dim : request.dims) {
      copies *= input.size(dim) / stored.size(dim);
    }
    values.view(shape).copy_(for_copies(request.reduction, once, copies));
  }
  if (indices.defined()) {
    // Each pick is the first of its copies.
    const Tensor index = indices.view(shape).zero_();
    int64_t step = 1;
    for (size_t i = request.dims.size(); i-- > 0;) {
      const int64_t dim = request.dims[i];
      index.add_(picks.remainder(stored.size(dim)), step);
      picks = picks.div(stored.size(dim), "floor");
      step *= input.size(dim);
    }
  }
}

std::tuple<Tensor, Tensor> run_kernel(const Request& request, const Tensor& input, Wanted wanted) {
  const auto shape = request.result_shape(input.sizes(), request.keepdim);
  const auto allocate_unless = [&](Wanted other, at::ScalarType dtype) {
    return wanted == other ? Tensor() : allocate(request.op, shape, input.options().dtype(dtype));
  };
  const Tensor values =
      allocate_unless(Wanted::kIndices, value_dtype(request.reduction, input.scalar_type()));
  const Tensor indices = allocate_unless(Wanted::kValues, at::kLong);
  if (input.numel() > kMaxRepeatedVisits) {
    if (const Tensor stored = without_repeats(input); stored.numel() < input.numel()) {
      reduce_expanded(request, input, stored, wanted, values, indices);
      return {values, indices};
    }
  }

  ReduceCall call{request.reduction, input.sizes().vec(), std::vector<bool>(input.dim()),
                  as_input(input),   as_output(values),   as_output(indices)};
  if (input.numel() > 0) {
    for (const int64_t dim : request.dims) {
      call.is_reduced[dim] = true;
    }
    const auto kept = request.result_shape(input.sizes(), /*keeps_dims=*/true);
    call.values.strides = call.indices.strides = row_major_strides({kept.begin(), kept.end()});
    DeviceBackend(request.op, input.device())->reduce(call);
  } else if (values.defined() && values.numel() > 0) {
    values.fill_(result_over_nothing(request.reduction, call.input.dtype));
  }
  return {values, indices};
}

Tensor run_kernel(const Request& request, const Tensor& input) {
  return is_indexed(request.reduction) ? std::get<1>(run_kernel(request, input, Wanted::kIndices))
                                       : std::get<0>(run_kernel(request, input, Wanted::kValues));
}

Request check_reduce(const Tensor& input,
                     Name function,
                     at::OptionalIntArrayRef dim,
                     bool keepdim) {
  const Reduction reduction = parse_name(kOp, "function", function, kPublicNames);
  return check_reduction(kOp, {"input"}, input, reduction, dim, keepdim);
}

Tensor reduce_by_kernel(const Tensor& input,
                        Name function,
                        at::OptionalIntArrayRef dim,
                        bool keepdim) {
  return run_kernel(check_reduce(input, function, dim, keepdim), input);
}

Tensor reduce_by_composite(const Tensor& input,
                           Name function,
                           at::OptionalIntArrayRef dim,
                           bool keepdim) {
  const Request request = check_reduce(input, function, dim, keepdim);
  return request.shaped(call_reduce(input, request.reduction, request.dims));
}

Request check_private_reduce(const Tensor& input, Name function, at::IntArrayRef dims) {
  Request request = check_reduction(kOp, {"input"}, input, parse_reduction(function), dims, true);
  EVOX_CHECK(ValueError, dims == at::IntArrayRef(request.dims), "_reduce", "dims is ", dims,
             ", expected ascending, non-negative dims of the input");
  return request;
}

Tensor private_reduce_by_kernel(const Tensor& input, Name function, at::IntArrayRef dims) {
  return run_kernel(check_private_reduce(input, function, dims), input);
}

Tensor private_reduce_shape(const Tensor& input, Name function, at::IntArrayRef dims) {
  const Request request = check_private_reduce(input, function, dims);
  const at::ScalarType dtype = is_indexed(request.reduction)
                                   ? at::kLong
                                   : value_dtype(request.reduction, input.scalar_type());
  return at::empty_symint(request.result_shape(input.sym_sizes(), true),
                          input.options().dtype(dtype));
}

template <Reduction kReduction>
Request check_nan_extreme(const Tensor& input, int64_t dim, bool keepdim) {
  const Name op = kReduction == Reduction::kNanArgMax ? "nanmax" : "nanmin";
  return check_reduction(op, {"input_tensor"}, input, kReduction, dim, keepdim);
}

template <Reduction kReduction>
std::tuple<Tensor, Tensor> nan_extreme_by_kernel(const Tensor& input, int64_t dim, bool keepdim) {
  return run_kernel(check_nan_extreme<kReduction>(input, dim, keepdim), input, Wanted::kBoth);
}

// gather supplies every order of derivative.
template <Reduction kReduction>
std::tuple<Tensor, Tensor> nan_extreme_by_composite(const Tensor& input,
                                                    int64_t dim,
                                                    bool keepdim) {
  const Request request = check_nan_extreme<kReduction>(input, dim, keepdim);
  const Tensor indices = call_reduce(input, kReduction, request.dims);
  // It would copy a bool's byte as it is, and has no kernel for the wide unsigned dtypes.
  if (input.scalar_type() == at::kBool || is_wide_unsigned(input.scalar_type())) {
    const Reduction extreme =
        kReduction == Reduction::kNanArgMax ? Reduction::kMax : Reduction::kMin;
    return {request.shaped(call_reduce(input, extreme, request.dims)), request.shaped(indices)};
  }
  Tensor values = request.shaped(input.dim() == 0 ? input.clone() : input.gather(dim, indices));
  if (values.is_floating_point()) {
    values = values.masked_fill(
        values.isnan(), kReduction == Reduction::kNanArgMax ? kLowest<double> : kHighest<double>);
  }
  return {values, request.shaped(indices)};
}

template <Reduction kReduction>
void define_nan_extreme(torch::Library& library, const std::string& name) {
  Operator(library, name + "(Tensor input_tensor, int dim=-1, bool keepdim=False)" +
                        " -> (Tensor values, Tensor indices)")
      .composite(TORCH_FN(nan_extreme_by_composite<kReduction>))
      .kernel(TORCH_FN(nan_extreme_by_kernel<kReduction>))
      .batched_by_composite();
}

}  // namespace

Reduction parse_reduction(Name function) {
  return parse_name<Reduction>(kOp, "function", function, kNames);
}

// One at a time, since torch 2.11 cannot squeeze several dims of a DTensor.
Tensor drop_dims(Tensor result, at::IntArrayRef dims) {
  for (size_t i = dims.size(); i-- > 0;) {
    result = result.squeeze(dims[i]);
  }
  return result;
}

Tensor call_reduce(const Tensor& input, Reduction reduction, at::IntArrayRef dims) {
  static const auto kReduce = find_operator<decltype(private_reduce_by_kernel)>("_reduce");
  return kReduce.call(input, name_of<Reduction>(reduction, kNames), dims);
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  define_nan_extreme<Reduction::kNanArgMin>(library, "nanmin");
  define_nan_extreme<Reduction::kNanArgMax>(library, "nanmax");
  Operator(library,
           "reduce(Tensor input, str function, int[1]? dim=None, bool keepdim=False) -> Tensor")
      .composite(TORCH_FN(reduce_by_composite))
      .kernel(TORCH_FN(reduce_by_kernel))
      .batched_by_composite();
  Operator(library, "_reduce(Tensor input, str function, int[] dims) -> Tensor")
      .kernel(TORCH_FN(private_reduce_by_kernel))
      .meta(TORCH_FN(private_reduce_shape))
      .autograd(Boxed<differentiate<kReduceFormula>>{});
}

}  // namespace evox_ops::ops
