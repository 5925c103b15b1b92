#include "ops/variation/kernel.h"

#include <ATen/ops/full_like.h>
#include <c10/util/accumulate.h>

#include "ops/base/devices.h"
#include "ops/base/promotion.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

using c10::IValue;

// `item`, without two trips through the dispatcher.
double number_in(const Tensor& cpu_scalar) {
  const Input input = as_input(cpu_scalar);
  return visit_stored(input.dtype, [&]<class T>() { return convert<double>(load<T>(input.data)); });
}

bool is_finer_than(const IValue& bound, const Tensor& x) {
  return bound.isTensor() && bound.toTensor().dim() > 0 &&
         at::promoteTypes(bound.toTensor().scalar_type(), x.scalar_type()) != x.scalar_type();
}

// Rounds bounds that x's dtype cannot hold towards each other, so that results lie within those
// that were given. If no number of that dtype lies between them, both become the nearest.
void round_inwards(IValue& lower, IValue& upper, const Tensor& x) {
  const auto as_given = [&](const IValue& bound) {
    return is_finer_than(bound, x) ? bound.toTensor() : to_tensor(bound, x.options());
  };
  const auto stepped = [](const Tensor& bound, const Tensor& is_outside, double towards) {
    return bound.nextafter(at::full_like(bound, towards)).where(is_outside, bound);
  };
  const Tensor low = on_device(as_given(lower), x.device());
  const Tensor high = on_device(as_given(upper), x.device());
  const Tensor near_low = low.to(x.scalar_type());
  const Tensor near_high = high.to(x.scalar_type());
  const Tensor inner_low = stepped(near_low, near_low.lt(low), kHighest<double>);
  const Tensor inner_high = stepped(near_high, near_high.gt(high), kLowest<double>);
  // A number has been rounded already, so the order is that of the nearest, as for two numbers.
  const Tensor has_no_room = inner_low.gt(inner_high).logical_and(near_low.le(near_high));
  lower = near_low.where(has_no_room, inner_low);
  upper = near_low.where(has_no_room, inner_high);
}

// 0-d CPU tensors become numbers, and the others get a dtype that the kernels read.
c10::SmallVector<IValue, kMaxGeneOperands> prepared(const VariationSignature& signature,
                                                    VariationArguments given) {
  const Tensor& x = given[0].toTensor();
  c10::SmallVector<IValue, kMaxGeneOperands> arguments(given.begin(), given.end());
  for (size_t i = 1; i < arguments.size(); ++i) {
    const Role role = signature.parameters[i].role;
    if (role == Role::kLowerBound &&
        (is_finer_than(given[i], x) || is_finer_than(given[i + 1], x))) {
      round_inwards(arguments[i], arguments[i + 1], x);
    }
    if (!arguments[i].isTensor() || role == Role::kDonors) {
      continue;
    }
    const Tensor& tensor = arguments[i].toTensor();
    if (is_cpu_scalar(tensor)) {
      arguments[i] = number_in(tensor);
    } else if (tensor.scalar_type() != x.scalar_type()) {
      arguments[i] = without_repeats(tensor).to(working_dtype(role, x));
    }
  }
  return arguments;
}

void run_variation(const VariationSignature& signature,
                   VariationArguments given,
                   const void* seeds,
                   int64_t seed_count,
                   const VariationResults& results) {
  const auto arguments = prepared(signature, given);
  check_variation_numbers(signature, arguments);
  const Tensor& x = given[0].toTensor();
  const at::IntArrayRef batch = x.sizes().slice(0, x.dim() - 2);
  const int64_t sets = c10::multiply_integers(batch);
  VariationCall call{signature.variation,
                     {sets, static_cast<const uint64_t*>(seeds), sets / seed_count},
                     results[0].size(-2),
                     x.size(-1)};
  c10::SmallVector<Tensor, kMaxGeneOperands> views;
  Input* operand = call.operands.data();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Role role = signature.parameters[i].role;
    if (!arguments[i].isTensor()) {
      const at::Scalar number = saturate(arguments[i].toScalar(), working_dtype(role, x));
      *operand++ = as_constant(number, working_dtype(Role::kFactor, x), 3);
      continue;
    }
    const Tensor& view = views.emplace_back(as_sets(arguments[i].toTensor(), batch, 2));
    if (role == Role::kDonors) {
      call.donors = as_input(view, 3);
      call.donor_count = view.size(-1);
      // The CPU's kernel holds a tile for each, which an expanded tensor could make vast.
      EVOX_CHECK(ValueError, call.donor_count < 1 << 20, signature.op, "donors has ",
                 call.donor_count, " columns, expected under 2^20");
    } else {
      *operand++ = as_input(view, 3);
    }
  }
  call.results = {as_output(results[0]), as_output(results[1].defined() ? results[1] : results[0])};
  for (Output& out : call.results) {
    out.strides = {call.rows * call.columns, call.columns, 1};
  }
  if (signature.variation == Variation::kSimulatedBinary) {
    // The second halves of x and of the result are an operand and a result of their own.
    call.rows /= 2;
    const int64_t row_bytes = call.rows * x.element_size();
    *operand = call.operands[SimulatedBinary::kFirst];
    operand->data += row_bytes * operand->strides[1];
    call.results[1].data += row_bytes * call.columns;
  }
  if (!OnDevice<VariationKernels>(signature.op, x.device())->vary(call)) {
    refuse_variation_values(signature, arguments);
  }
}

}  // namespace

VariationResults vary(const VariationSignature& signature,
                      VariationArguments arguments,
                      const void* seeds,
                      int64_t seed_count) {
  const Tensor& x = arguments[0].toTensor();
  at::SymDimVector shape(x.sym_sizes());
  if (signature.variation == Variation::kSimulatedBinary) {
    shape[x.dim() - 2] = x.sym_size(-2) / 2 * 2;
  }
  VariationResults results{allocate_result(signature.op, shape, x.options())};
  if (signature.variation == Variation::kSwarmStep) {
    results[1] = allocate_result(signature.op, shape, x.options());
  }
  if (needs_values(results[0])) {
    run_variation(signature, arguments, seeds, seed_count, results);
  }
  return results;
}

}  // namespace evox_ops::ops
