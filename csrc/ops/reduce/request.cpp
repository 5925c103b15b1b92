#include "ops/reduce/request.h"

#include <cmath>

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

// Whether it repeats its elements more often than they could ever be visited.
bool is_vastly_expanded(const Tensor& tensor) {
  constexpr int64_t kMaxRepeatedVisits = int64_t{1} << 33U;
  return tensor.numel() > kMaxRepeatedVisits && without_repeats(tensor).numel() < tensor.numel();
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

// Fills those of `values` and `indices` that are defined. It visits each stored element once.
void reduce_expanded(Request request,
                     const Tensor& input,
                     Wanted wanted,
                     const Tensor& values,
                     const Tensor& indices) {
  const Tensor stored = without_repeats(input);
  request.keepdim = true;
  const auto shape = request.result_shape(input.sizes(), /*keeps_dims=*/true);
  int64_t copies = 1;
  for (const int64_t dim : request.dims) {
    copies *= input.size(dim) / stored.size(dim);
  }
  // c * n - correction is c * (n - correction / c).
  request.correction /= static_cast<double>(copies);
  const bool rounds = values.defined() && values.is_floating_point() &&
                      traits_of(request.reduction).copies != Copies::kSame;
  const Tensor exact = rounds ? stored.to(at::kDouble) : stored;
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

void fold_slices(const Request& request,
                 const Tensor& input,
                 const Tensor& values,
                 const Tensor& indices) {
  ReduceCall call{request.reduction,  Dims(input.sizes()),
                  Dims(request.dims), as_input(input),
                  as_output(values),  as_output(indices),
                  request.correction, request.skips_nan && input.is_floating_point()};
  call.values.strides = call.indices.strides =
      row_major_strides(Dims(request.result_shape(input.sizes(), /*keeps_dims=*/true)));
  OnDevice<ReduceKernels>(request.op, input.device())->reduce(call);
}

void count_numbers(Request request, const Tensor& input, const Tensor& counts) {
  const int64_t length = input.numel() / counts.numel();
  if (!input.is_floating_point()) {
    counts.fill_(length);
    return;
  }
  const DType held_in = accumulator_dtype(request.reduction, as_input(input).dtype, length);
  const Tensor floats =
      allocate(request.op, counts.sizes(),
               input.options().dtype(held_in == DType::kFloat32 ? at::kFloat : at::kDouble));
  request.skips_nan = false;  // That would put a number in each NaN's place.
  fold_slices(request, input, floats, {});
  counts.copy_(floats);
}

std::tuple<Tensor, Tensor> call_kernel(const Request& request, const Tensor& input, Wanted wanted) {
  const auto shape = request.result_shape(input.sizes(), request.keepdim);
  const auto allocate_unless = [&](Wanted other, at::ScalarType dtype) {
    return wanted == other ? Tensor() : allocate(request.op, shape, input.options().dtype(dtype));
  };
  const at::ScalarType read_as = request.is_wide ? at::kDouble : input.scalar_type();
  const Tensor values =
      allocate_unless(Wanted::kIndices, value_dtype(traits_of(request.reduction).domain, read_as));
  const Tensor indices = allocate_unless(Wanted::kValues, at::kLong);
  if (is_vastly_expanded(input)) {
    reduce_expanded(request, input, wanted, values, indices);
  } else if (input.numel() > 0 && request.reduction == Reduction::kCount) {
    count_numbers(request, input, values);
  } else if (input.numel() > 0) {
    fold_slices(request, input, values, indices);
  } else if (values.defined() && values.numel() > 0) {
    values.fill_(result_over_nothing(request.reduction, as_input(input).dtype));
  } else if (indices.defined()) {
    indices.fill_(-1);
  }
  return {values, indices};
}

}  // namespace

at::ScalarType value_dtype(Domain domain, at::ScalarType input) {
  if (domain == Domain::kCounted) {
    return at::kLong;
  }
  if (domain == Domain::kSelection || domain == Domain::kIndexed || at::isFloatingType(input)) {
    return input;
  }
  return domain == Domain::kReal ? c10::get_default_dtype_as_scalartype() : at::kLong;
}

at::ScalarType result_dtype(Domain domain, at::ScalarType input) {
  return domain == Domain::kIndexed ? at::kLong : value_dtype(domain, input);
}

at::ScalarType place_dtype(at::ScalarType input) {
  return c10::promoteTypes(value_dtype(Domain::kReal, input), at::kFloat);
}

OfSlices values_by(const Request& request) {
  return
      [request](const Tensor& x) { return std::get<0>(call_kernel(request, x, Wanted::kValues)); };
}

std::tuple<Tensor, Tensor> run_kernel(const Request& request, const Tensor& input, Wanted wanted) {
  if (input.scalar_type() != at::kLong || traits_of(request.reduction).flag != Flag::kSpread ||
      request.is_wide || is_vastly_expanded(input)) {
    return call_kernel(request, input, wanted);
  }
  return {exact_spread(input, values_by(request), values_by(request.with(Reduction::kMin)),
                       values_by(request.with(Reduction::kMax))),
          {}};
}

}  // namespace evox_ops::ops
