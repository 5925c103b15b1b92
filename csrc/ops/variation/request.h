// What each variation operator takes, and the checks of that.
#pragma once

#include <ATen/core/ivalue.h>

#include <span>

#include "core/variation/kernels.h"
#include "ops/base/checks.h"

namespace evox_ops::ops {

// Each from kFactor on may be a number.
enum class Role : uint8_t {
  kGenes,
  kDonors,
  kFactor,
  kProbability,
  kMagnitude,
  kLowerBound,  // the upper one comes next
  kUpperBound,
};

struct VariationParameter {
  Name name;
  Role role;
  Name default_value = {};

  bool takes_number() const {
    return role >= Role::kFactor;
  }
};

// The first parameter is x. Those but the donors are the formula's operands, in its order.
struct VariationSignature {
  Name op;
  Variation variation;
  std::span<const VariationParameter> parameters;
};

// A tensor or a number for each parameter.
using VariationArguments = c10::ArrayRef<c10::IValue>;

// The dtype that an argument counts in: x's own for a bound, and else the one that x is computed
// in.
at::ScalarType working_dtype(Role role, const Tensor& x);

// Types, shapes and devices.
void check_variation(const VariationSignature& signature, VariationArguments arguments);

// The values of the numbers that are not symbolic.
void check_variation_numbers(const VariationSignature& signature, VariationArguments arguments);

// Raises the error for the value in a tensor that the kernel has refused.
[[noreturn]] void refuse_variation_values(const VariationSignature& signature,
                                          VariationArguments arguments);

// The dims before the last `core_dims` as one, once they have been expanded to `batch`.
Tensor as_sets(const Tensor& tensor, at::IntArrayRef batch, int64_t core_dims);

}  // namespace evox_ops::ops
