#include "ops/reduce/request.h"

#include <ATen/ops/abs.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/reduce/kernels.h"
#include "ops/base/devices.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

at::Scalar result_over_nothing(Reduction reduction, DType input) {
  return visit_reduction(reduction, accumulator_dtype(reduction, input, 0), /*skips_nan=*/false,
                         [&]<class R, class T>() {
                           const T result = R::finish(R::template identity<T>(), Tally{});
                           return visit_stored(input, [&]<class Stored>() {
                             if constexpr (kIsExcess<Stored> && std::is_integral_v<T>) {
                               return at::Scalar(convert<Stored>(result).bits);
                             } else {
                               return at::Scalar(result);
                             }
                           });
                         });
}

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
  switch (traits_of(reduction).copies) {
    case Copies::kTimesC:
      return once.mul(copies);
    case Copies::kToThePowerC:
      // As a float64, a large odd exponent would turn even.
      return once.pow(copies - copies % 2).mul(once.pow(copies % 2));
    case Copies::kTimesRootC:
      return once.mul(std::sqrt(copies));
    case Copies::kPlusLogC:
      return once.add(std::log(copies));
    case Copies::kSame:
      break;
  }
  return once;
}

// float64 would round the spread of large int64 values away. Their distances from the least are
// exact as uint64.
bool needs_shift(const Request& request, const Tensor& input) {
  return input.scalar_type() == at::kLong && traits_of(request.reduction).flag == Flag::kSpread;
}

Tensor as_exact_floats(Request request, const Tensor& input) {
  if (!needs_shift(request, input)) {
    return input.to(at::kDouble);
  }
  request.reduction = Reduction::kMin;
  request.keepdim = true;
  const Tensor least = std::get<0>(run_kernel(request, input, Wanted::kValues));
  return input.sub(least).view(at::kUInt64).to(at::kDouble);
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
  int64_t copies = 1;
  for (const int64_t dim : request.dims) {
    copies *= input.size(dim) / stored.size(dim);
  }
  // c * n - correction is c * (n - correction / c).
  request.correction /= static_cast<double>(copies);
  const bool rounds =
      values.defined() && values.is_floating_point() && !is_selection(request.reduction);
  const Tensor exact = rounds ? as_exact_floats(request, stored) : stored;
  auto [once, picks] = run_kernel(request, exact, wanted);
  if (values.defined()) {
    values.view(shape).copy_(for_copies(request.reduction, once, copies));
  }
  if (indices.defined()) {
    // Each pick is the first of its copies.
    const Tensor index = indices.view(shape).zero_();
    const Tensor is_none = picks.lt(0);
    int64_t step = 1;
    for (size_t i = request.dims.size(); i-- > 0;) {
      const int64_t dim = request.dims[i];
      index.add_(picks.remainder(stored.size(dim)), step);
      picks = picks.div(stored.size(dim), "floor");
      step *= input.size(dim);
    }
    index.masked_fill_(is_none, -1);
  }
}

// Dims that stay merge into one loop only if the result has them in the order of the input's
// memory. This is that order, if the innermost is too short for vectors and the results are cheap
// to copy.
std::optional<at::DimVector> order_that_merges(const Request& request, const Tensor& input) {
  constexpr int64_t kShortDim = 32;
  constexpr int64_t kMinSlice = 16;
  constexpr int64_t kMinElements = 8192;
  if (!input.is_cpu() || input.is_contiguous() || input.numel() < kMinElements) {
    return std::nullopt;
  }
  at::DimVector places;
  int64_t slice = input.numel();
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (input.size(dim) > 1 && !request.reduces(dim)) {
      places.push_back(dim);
      slice /= input.size(dim);
    }
  }
  at::DimVector sorted = places;
  std::sort(sorted.begin(), sorted.end(), [&](int64_t a, int64_t b) {
    return std::pair(-input.stride(a), a) < std::pair(-input.stride(b), b);
  });
  if (sorted == places || slice < kMinSlice || input.stride(sorted.back()) != 1 ||
      input.size(sorted.back()) >= kShortDim) {
    return std::nullopt;
  }
  at::DimVector order(input.dim());
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 0; i < places.size(); ++i) {
    order[places[i]] = sorted[i];
  }
  return order;
}

// Fills those of `values` and `indices` that are defined.
void reduce_in_order(Request request,
                     const Tensor& input,
                     at::IntArrayRef order,
                     Wanted wanted,
                     const Tensor& values,
                     const Tensor& indices) {
  request.keepdim = true;
  const auto shape = request.result_shape(input.sizes(), /*keeps_dims=*/true);
  const auto [found, picks] = run_kernel(request, input.permute(order), wanted);
  if (values.defined()) {
    copy_into(values.view(shape).permute(order), found);
  }
  if (indices.defined()) {
    copy_into(indices.view(shape).permute(order), picks);
  }
}

// Fills the one of `values` and `indices` that is defined, if slices of one element make that
// simple. It returns whether they did.
bool reduce_lone_elements(const Request& request,
                          const Tensor& input,
                          const Tensor& values,
                          const Tensor& indices) {
  const Reduction reduction = request.reduction;
  const bool has_skips = request.skips_nan && input.is_floating_point();
  if (indices.defined()) {
    const bool is_simple = !values.defined() && !has_skips;
    if (is_simple) {
      indices.zero_();
    }
    return is_simple;
  }
  const bool is_the_element = is_selection(reduction) || reduction == Reduction::kAverage ||
                              reduction == Reduction::kMultiply;
  const bool is_the_magnitude = reduction == Reduction::kL1 || reduction == Reduction::kL2;
  // A bool has to become 0 or 1.
  if (!(is_the_element || is_the_magnitude) || has_skips || values.dtype() != input.dtype() ||
      input.scalar_type() == at::kBool) {
    return false;
  }
  Tensor out = request.keepdim ? values : values.view(input.sizes());
  if (is_the_element || !input.is_contiguous()) {
    copy_into(out, input);
  }
  if (is_the_magnitude) {
    at::abs_out(out, input.is_contiguous() ? input : out);
  }
  return true;
}

}  // namespace

at::ScalarType value_dtype(Reduction reduction, at::ScalarType input) {
  if (is_selection(reduction) || at::isFloatingType(input)) {
    return input;
  }
  return traits_of(reduction).domain == Domain::kReal ? c10::get_default_dtype_as_scalartype()
                                                      : at::kLong;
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
  const bool has_lone_elements =
      input.numel() > 0 && input.numel() == (values.defined() ? values : indices).numel();
  if (has_lone_elements && reduce_lone_elements(request, input, values, indices)) {
    return {values, indices};
  }
  if (const auto order = order_that_merges(request, input)) {
    reduce_in_order(request, input, *order, wanted, values, indices);
    return {values, indices};
  }

  Tensor source = needs_shift(request, input) ? as_exact_floats(request, input) : input;
  // The kernel transposes only a line at a time.
  if (has_lone_elements && source.is_cpu() && source.is_non_overlapping_and_dense()) {
    source = as_contiguous(source);
  }
  ReduceCall call{request.reduction,  Dims(input.sizes()),
                  Dims(request.dims), as_input(source),
                  as_output(values),  as_output(indices),
                  request.correction, request.skips_nan && input.is_floating_point()};
  if (input.numel() > 0) {
    const auto kept = request.result_shape(input.sizes(), /*keeps_dims=*/true);
    call.values.strides = call.indices.strides = row_major_strides(Dims(kept));
    OnDevice<ReduceKernels>(request.op, input.device())->reduce(call);
  } else if (values.defined() && values.numel() > 0) {
    values.fill_(result_over_nothing(request.reduction, call.input.dtype));
  } else if (indices.defined()) {
    indices.fill_(-1);
  }
  return {values, indices};
}

}  // namespace evox_ops::ops
