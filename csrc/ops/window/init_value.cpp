// reduce_window's init value, in the operand's dtype.

#include "ops/window/window.h"

#include <ATen/ops/_assert_async.h>

#include <cmath>
#include <string>

#include "ops/base/promotion.h"
#include "ops/base/tensors.h"
#include "ops/window/shape.h"

namespace evox_ops::ops {
namespace {

// On bool, add and mul are bitwise too.
bool keeps_bits(Computation computation, at::ScalarType dtype) {
  return is_bitwise(computation) || (dtype == at::kBool && !is_selection(computation));
}

std::string expected_init(Computation computation, at::ScalarType dtype) {
  const std::string wanted = is_selection(computation)        ? "a number"
                             : keeps_bits(computation, dtype) ? "a whole number or an infinity"
                                                              : "a number that it holds exactly";
  return c10::str("expected ", wanted, " for '", traits_of(computation).name,
                  "' on an operand of dtype ", dtype_name(dtype));
}

bool holds_every_value(at::ScalarType dtype, at::ScalarType other) {
  const auto [low, high] = range_of(dtype);
  return range_of(other).low >= low && range_of(other).high <= high;
}

void check_init_values(const Tensor& init, Computation computation, at::ScalarType dtype) {
  const auto fits = [&](at::ScalarType integer) {
    const Tensor exact = init.is_floating_point() ? init.to(at::kDouble) : init;
    const Tensor is_kept = saturate(exact, integer).to(exact.dtype()).eq(exact);
    // The highest int64 rounds to this.
    return init.is_floating_point() ? is_kept.logical_and(exact.lt(0x1p63)) : is_kept;
  };
  const Tensor is_valid = is_selection(computation) ? init.eq(init)
                          : keeps_bits(computation, dtype)
                              ? fits(at::kLong).logical_or(init.isinf())
                              : fits(dtype);
  if (init.is_cpu()) {
    EVOX_CHECK(ValueError, is_valid.all().item<bool>(), kReduceWindow, "init_value is ",
               init.masked_select(is_valid.logical_not())[0].item(), ", ",
               expected_init(computation, dtype));
  } else {
    at::_assert_async(is_valid.all(), "evox_ops.reduce_window: init_value is not valid, " +
                                          expected_init(computation, dtype));
  }
}

}  // namespace

at::Scalar convert_init(const at::Scalar& init, Computation computation, at::ScalarType dtype) {
  if (at::isFloatingType(dtype)) {
    return init;
  }
  const auto check = [&](bool is_valid) {
    EVOX_CHECK(ValueError, is_valid, kReduceWindow, "init_value is ", init, ", ",
               expected_init(computation, dtype));
  };
  const double real = init.toDouble();
  if (is_selection(computation) || (keeps_bits(computation, dtype) && std::isinf(real))) {
    check(!std::isnan(real));
    return saturate(init, dtype);
  }
  check(!init.isFloatingPoint() || (real == std::trunc(real) && real >= -0x1p63 && real < 0x1p63));
  const int64_t whole = init.toLong();
  const auto [low, high] = range_of(dtype);
  if (whole >= low && whole <= high) {
    return whole;
  }
  check(keeps_bits(computation, dtype));
  const int64_t bits = whole & (high - low);
  return dtype == at::kBool ? 1 : (bits > high ? bits - (high - low + 1) : bits);
}

bool may_refuse_init(const Tensor& init, Computation computation, at::ScalarType dtype) {
  const bool takes_any_integer = is_selection(computation) || keeps_bits(computation, dtype);
  return !at::isFloatingType(dtype) &&
         (init.is_floating_point() ||
          !(takes_any_integer || holds_every_value(dtype, init.scalar_type())));
}

Tensor convert_init(const Tensor& init, Computation computation, at::ScalarType dtype) {
  if (may_refuse_init(init, computation, dtype)) {
    check_init_values(init, computation, dtype);
  }
  if (!keeps_bits(computation, dtype)) {
    return saturate(init, dtype);
  }
  if (!init.is_floating_point()) {
    return init.to(dtype);
  }
  // By way of int64, since torch cannot select among the wide unsigned dtypes.
  const Tensor limits = saturate(init, dtype).to(at::kLong);
  return limits.where(init.isinf(), saturate(init, at::kLong)).to(dtype);
}

}  // namespace evox_ops::ops
