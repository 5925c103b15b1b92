// randint.

#include <ATen/ops/scalar_tensor.h>

#include <array>
#include <optional>
#include <string>

#include "core/random/kernels.h"
#include "ops/base/checks.h"
#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/random/seeds.h"

namespace evox_ops::ops {
namespace {

using c10::IValue;

constexpr Name kOp = "randint";

void check_output(c10::SymIntArrayRef size, at::ScalarType dtype) {
  EVOX_CHECK(TypeError, is_integer(dtype), kOp, "dtype is ", dtype_name(dtype),
             ", expected uint8, int8, int16, int32 or int64");
  for (const c10::SymInt& length : size) {
    EVOX_CHECK_SYM(length.sym_ge(0), kOp, "size is ", size, ", expected no negative length");
  }
  check_fits_memory(kOp, size, dtype);
}

void check_bound_dtype(Name name, const Tensor& bound) {
  check_tensor(kOp, {name}, bound);
  EVOX_CHECK(TypeError, is_integer(bound.scalar_type()), kOp, name, " has dtype ",
             dtype_name(bound.scalar_type()), ", expected an integer dtype");
}

void check_bound(Name name, const Tensor& bound, c10::SymIntArrayRef size, at::Device device) {
  check_bound_dtype(name, bound);
  // A device without an index stands for the current one.
  const bool is_on_device =
      device.has_index() ? bound.device() == device : bound.device().type() == device.type();
  EVOX_CHECK(Error, is_on_device || is_cpu_scalar(bound), kOp, name, " is on device ",
             bound.device(), ", expected ", device);
  check_broadcasts_to(kOp, {name}, bound, "size", size);
}

void check_range(const c10::SymInt& low, const c10::SymInt& high, at::ScalarType dtype) {
  EVOX_CHECK_SYM(low.sym_le(high), kOp, "high is ", high, ", expected at least low, ", low);
  if (dtype != at::kLong) {
    const auto [lowest, highest] = range_of(dtype);
    EVOX_CHECK_SYM(low.sym_ge(lowest) & low.sym_le(highest) & high.sym_le(highest + 1), kOp,
                   "low is ", low, " and high is ", high,
                   ", expected low and high - 1 to fit dtype ", dtype_name(dtype), ", ", lowest,
                   " to ", highest);
  }
}

// The output has seeds' shape followed by `size`: vmap batches a draw by adding seeds.
at::SymDimVector check_draw(const Tensor& seeds,
                            const Tensor& low,
                            const Tensor& high,
                            c10::SymIntArrayRef size,
                            at::ScalarType dtype) {
  check_tensor(kOp, {"seeds"}, seeds);
  check_dtype(kOp, {"seeds"}, seeds, at::kLong);
  at::SymDimVector shape(seeds.sym_sizes());
  shape.append(size.begin(), size.end());
  check_output(shape, dtype);
  check_bound("low", low, shape, seeds.device());
  check_bound("high", high, shape, seeds.device());
  return shape;
}

void draw_into(const Tensor& out,
               const void* seeds,
               int64_t seed_count,
               const IValue& low,
               const IValue& high) {
  std::array<Tensor, 2> temporaries;
  const RandomCall call{Dims(out.sizes()),
                        static_cast<const uint64_t*>(seeds),
                        out.numel() / seed_count,
                        to_input(low, at::kLong, out.dim(), temporaries[0]),
                        to_input(high, at::kLong, out.dim(), temporaries[1]),
                        range_of(out.scalar_type()),
                        as_output(out)};
  if (const auto invalid = OnDevice<RandomKernels>(kOp, out.device())->randint(call)) {
    check_range(invalid->low, invalid->high, out.scalar_type());
  }
}

Tensor draw_by_kernel(const Tensor& seeds,
                      const Tensor& low,
                      const Tensor& high,
                      c10::SymIntArrayRef size,
                      at::ScalarType dtype) {
  const at::SymDimVector shape = check_draw(seeds, low, high, size, dtype);
  Tensor out = allocate_result(kOp, shape, seeds.options().dtype(dtype));
  if (needs_values(out)) {
    draw_into(out, seeds.contiguous().const_data_ptr(), seeds.numel(), low, high);
  }
  return out;
}

Tensor randint(const IValue& low,
               const IValue& high,
               c10::SymIntArrayRef size,
               std::optional<at::ScalarType> dtype,
               std::optional<at::Device> device,
               const Generator& generator) {
  const std::array bounds{std::pair{Name("low"), &low}, std::pair{Name("high"), &high}};
  CommonDevice bounds_device(kOp);
  std::optional<at::ScalarType> bounds_dtype;
  for (const auto& [name, bound] : bounds) {
    if (bound->isTensor()) {
      const at::ScalarType own = bound->toTensor().scalar_type();
      check_bound_dtype(name, bound->toTensor());
      bounds_device.add({name}, bound->toTensor());
      bounds_dtype = at::promoteTypes(bounds_dtype.value_or(own), own);
    }
  }
  const at::ScalarType out_dtype = dtype.value_or(bounds_dtype.value_or(at::kLong));
  const at::Device out_device = device.value_or(bounds_device.get());
  check_output(size, out_dtype);
  if (!bounds_dtype) {
    EVOX_CHECK_SYM(low.toSymInt().sym_lt(high.toSymInt()), kOp, "high is ", high.toSymInt(),
                   ", expected more than low, ", low.toSymInt());
    check_range(low.toSymInt(), high.toSymInt(), out_dtype);
  }
  check_generator(kOp, generator, out_device);

  for (const auto& [name, bound] : bounds) {
    if (bound->isTensor()) {
      // A bound may be on any device, but a meta one has no values to copy.
      const Tensor& given = bound->toTensor();
      check_bound(name, given, size, given.is_meta() ? out_device : given.device());
    }
  }
  if (out_device.is_cpu() && is_unwatched({low, high}) && c10::asIntArrayRefSlowOpt(size)) {
    const uint64_t seed = draw_plain_seed(generator);
    Tensor out = allocate_on_cpu(C10_AS_INTARRAYREF_SLOW(size), out_dtype, std::nullopt);
    if (out.numel() > 0) {
      draw_into(out, &seed, 1, low, high);
    }
    return out;
  }

  const Tensor seed = draw_seed(generator, out_device);
  // In eager an int travels in the kernel's parameters. A CUDA graph can hold no CPU tensor.
  const auto options =
      at::TensorOptions(at::kLong).device(is_captured(seed) ? out_device : at::kCPU);
  const auto as_tensor = [&](const IValue& bound) {
    if (!bound.isTensor()) {
      return at::scalar_tensor(bound.toScalar(), options);
    }
    return is_cpu_scalar(bound.toTensor()) ? bound.toTensor() : bound.toTensor().to(out_device);
  };
  const Tensor low_tensor = as_tensor(low);
  const Tensor high_tensor = as_tensor(high);
  static const auto kDraw = find_operator<decltype(draw_by_kernel)>("_randint");
  return kDraw.call(seed, low_tensor, high_tensor, size, out_dtype);
}

void boxed_randint(const c10::OperatorHandle& /*op*/, Stack* stack) {
  constexpr size_t kArguments = 6;
  const auto given = torch::jit::last(*stack, kArguments);
  Tensor out =
      randint(given[0], given[1], given[2].toSymIntVector(), given[3].toOptional<at::ScalarType>(),
              given[4].toOptional<at::Device>(), given[5].toOptional<at::Generator>());
  torch::jit::drop(*stack, kArguments);
  stack->emplace_back(std::move(out));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  // Tensor overloads come first, since a SymInt argument accepts a one-element tensor too.
  for (const char* bounds :
       {".Tensor(Tensor low, Tensor high", ".Tensor_int(Tensor low, SymInt high",
        ".int_Tensor(SymInt low, Tensor high", "(SymInt low, SymInt high"}) {
    Operator(library,
             c10::str("randint", bounds, ", SymInt[] size, ScalarType? dtype=None, ",
                      "Device? device=None, Generator? generator=None) -> Tensor"),
             Operator::Purity::kRandom)
        .respelled_by<boxed_randint>();
  }
  Operator(
      library,
      "_randint(Tensor seeds, Tensor low, Tensor high, SymInt[] size, ScalarType dtype) -> Tensor")
      .kernel(TORCH_FN(draw_by_kernel))
      .without_derivative();
}

}  // namespace evox_ops::ops
