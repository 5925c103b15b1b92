#include "ops/variation/request.h"

#include <ATen/OpMathType.h>
#include <c10/util/accumulate.h>

#include <iomanip>

#include "ops/base/promotion.h"

namespace evox_ops::ops {
namespace {

void check_donors(Name op, const Tensor& donors, const Tensor& x) {
  check_dtype(op, {"donors"}, donors, at::kLong);
  EVOX_CHECK(ValueError, donors.dim() >= 2, op, "donors has shape ", donors.sym_sizes(),
             ", expected [..., n, 1 + 2k]");
  EVOX_CHECK_SYM((donors.sym_size(-1) % 2).sym_eq(1), op, "donors has shape ", donors.sym_sizes(),
                 ", expected an odd number of columns: a base, and pairs");
  at::SymDimVector shape(x.sym_sizes());
  shape.back() = donors.sym_size(-1);
  check_broadcasts_to(op, {"donors"}, donors, "x's rows,", shape);
}

bool is_known_number(const c10::IValue& argument) {
  return !argument.isTensor() && !argument.toScalar().isSymbolic();
}

// As the kernel will see it.
double rounded_number(const at::Scalar& number, Role role, const Tensor& x) {
  return saturate(number, working_dtype(role, x)).toDouble();
}

void check_value(const VariationSignature& signature,
                 const VariationParameter& parameter,
                 const at::Scalar& given,
                 const Tensor& x) {
  const auto require = [&](bool holds, const auto&... expected) {
    EVOX_CHECK(ValueError, holds, signature.op, parameter.name, " has the value ", given.toDouble(),
               ", expected ", expected...);
  };
  const double value = rounded_number(given, parameter.role, x);
  switch (parameter.role) {
    case Role::kDonors:
      EVOX_CHECK(IndexError, given.toLong() >= 0 && given.toLong() < x.size(-2), signature.op,
                 "donors has the value ", given.toLong(), ", expected rows of x, 0 to ",
                 x.size(-2) - 1);
      break;
    case Role::kProbability:
      require(is_probability(value) != 0, "a probability, 0 to 1");
      break;
    case Role::kMagnitude:
      require(is_magnitude(value) != 0, "a number, 0 or more, that is finite in ",
              dtype_name(working_dtype(parameter.role, x)));
      break;
    case Role::kLowerBound:
    case Role::kUpperBound:
      require(!is_nan(value), "a number");
      // A mutation's step is a share of the range.
      require(signature.variation != Variation::kPolynomialMutation || is_finite(value),
              "one that is finite in x's dtype");
      break;
    case Role::kGenes:
    case Role::kFactor:
      break;
  }
}

void check_order(Name op, double low, double high) {
  // A float32 and a float64 that were written alike may differ only in their ninth digit.
  EVOX_CHECK(ValueError, low <= high, op, std::setprecision(12), "ub has the value ", high,
             ", expected at least lb, ", low);
}

}  // namespace

at::ScalarType working_dtype(Role role, const Tensor& x) {
  return role >= Role::kLowerBound ? x.scalar_type() : at::toOpMathType(x.scalar_type());
}

void check_variation(const VariationSignature& signature, VariationArguments arguments) {
  const Name op = signature.op;
  const Tensor& x = arguments[0].toTensor();
  check_tensor(op, {"x"}, x);
  EVOX_CHECK(TypeError, x.is_floating_point(), op, "x has dtype ", dtype_name(x.scalar_type()),
             ", expected a floating-point one");
  EVOX_CHECK(ValueError, x.dim() >= 2, op, "x has shape ", x.sym_sizes(), ", expected [..., n, d]");
  CommonDevice device(op);
  device.add({"x"}, x);
  for (size_t i = 1; i < arguments.size(); ++i) {
    const auto [name, role, default_value] = signature.parameters[i];
    if (!arguments[i].isTensor()) {
      EVOX_CHECK(TypeError, !arguments[i].isComplexDouble(), op, name,
                 " is complex, expected a real number");
      continue;
    }
    const Tensor& tensor = arguments[i].toTensor();
    check_tensor(op, {name}, tensor);
    device.add({name}, tensor);
    role == Role::kDonors ? check_donors(op, tensor, x)
                          : check_broadcasts_to(op, {name}, tensor, "x's,", x.sym_sizes());
  }
}

void check_variation_numbers(const VariationSignature& signature, VariationArguments arguments) {
  const Tensor& x = arguments[0].toTensor();
  for (size_t i = 1; i < arguments.size(); ++i) {
    const VariationParameter& parameter = signature.parameters[i];
    if (is_known_number(arguments[i])) {
      check_value(signature, parameter, arguments[i].toScalar(), x);
      if (parameter.role == Role::kUpperBound && is_known_number(arguments[i - 1])) {
        check_order(signature.op, rounded_number(arguments[i - 1].toScalar(), parameter.role, x),
                    rounded_number(arguments[i].toScalar(), parameter.role, x));
      }
    }
  }
}

void refuse_variation_values(const VariationSignature& signature, VariationArguments arguments) {
  const Tensor& x = arguments[0].toTensor();
  for (size_t i = 1; i < arguments.size(); ++i) {
    const VariationParameter& parameter = signature.parameters[i];
    if (arguments[i].isTensor()) {
      // Each role's values form an interval, and both extremes are NaN if any value is.
      check_value(signature, parameter, arguments[i].toTensor().min().item(), x);
      check_value(signature, parameter, arguments[i].toTensor().max().item(), x);
    }
    if (parameter.role == Role::kUpperBound) {
      const Tensor low = to_tensor(arguments[i - 1], x.options());
      const Tensor high = to_tensor(arguments[i], x.options());
      if (const Tensor is_crossed = low.gt(high); is_crossed.any().item<bool>()) {
        check_order(signature.op, low.masked_select(is_crossed)[0].item<double>(),
                    high.masked_select(is_crossed)[0].item<double>());
      }
    }
  }
  TORCH_CHECK(false, "evox_ops.", signature.op, ": an argument changed during the call");
}

Tensor as_sets(const Tensor& tensor, at::IntArrayRef batch, int64_t core_dims) {
  if (batch.size() <= 1) {
    return tensor;
  }
  at::DimVector core;
  for (int64_t dim = -core_dims; dim < 0; ++dim) {
    core.push_back(tensor.dim() >= -dim ? tensor.size(dim) : 1);
  }
  at::DimVector shape(batch);
  shape.append(core);
  core.insert(core.begin(), c10::multiply_integers(batch));
  return tensor.expand(shape).reshape(core);
}

}  // namespace evox_ops::ops
