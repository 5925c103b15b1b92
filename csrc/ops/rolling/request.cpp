#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/base/names.h"
#include "ops/base/registration.h"
#include "ops/reduce/reduce.h"
#include "ops/rolling/rolling.h"
#include "ops/window/call.h"

namespace evox_ops::ops {
namespace {

constexpr size_t kNumbersPerRolledDim = 4;

Statistic parse_statistic(Name function) {
  static const auto kNames = names_of(all_rows<Statistic>(), [](Statistic) { return true; });
  return parse_name(kRolling, "function", function, kNames);
}

// Indices and ties go by the order of the dims.
at::IntArrayRef ordered_dims(const RollingRequest& request) {
  const StatisticTraits traits = traits_of(request.statistic);
  return traits.is_selection || traits.is_order ? at::IntArrayRef(request.dims) : at::IntArrayRef();
}

}  // namespace

WindowDim checked_dim(Name op, const c10::SymInt& size, c10::SymIntArrayRef row) {
  WindowDim dim{size, row[0], row[1], row[2], row[3], 1, 1};
  EVOX_CHECK_SYM(dim.window.sym_ge(1), op, "window has ", dim.window, ", expected at least 1");
  EVOX_CHECK_SYM(dim.stride.sym_ge(1), op, "stride has ", dim.stride, ", expected at least 1");
  for (const auto& [name, number] :
       {std::pair("window", row[0]), {"padding", row[2]}, {"padding", row[3]}}) {
    const int64_t known = number.maybe_as_int().value_or(0);
    EVOX_CHECK(ValueError, known >= -kMaxWindowSpan && known <= kMaxWindowSpan, op, name, " has ",
               known, ", expected a magnitude of at most 2^61");
  }
  return dim;
}

RollingRequest RollingRequest::of(c10::SymIntArrayRef sizes,
                                  Name function,
                                  at::IntArrayRef dims,
                                  c10::SymIntArrayRef geometry,
                                  c10::SymInt min_count,
                                  double correction,
                                  const std::optional<at::Scalar>& q) {
  EVOX_CHECK(ValueError, geometry.size() == kNumbersPerRolledDim * dims.size(), kRolling,
             "geometry is ", geometry, ", expected four numbers for each of the dims ", dims);
  EVOX_CHECK(ValueError, dims.empty() || !sizes.empty(), kRolling, "dims is ", dims,
             ", expected none for a 0-d input");
  std::vector<WindowDim> all;
  all.reserve(sizes.size());
  for (const c10::SymInt& size : sizes) {
    all.push_back({size, 1, 1, 0, 0, 1, 1});
  }
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t dim = wrap_dim(kRolling, dims[i], std::ssize(sizes));
    all[dim] = checked_dim(kRolling, sizes[dim],
                           geometry.slice(kNumbersPerRolledDim * i, kNumbersPerRolledDim));
  }
  at::DimVector ascending = sorted_dims(kRolling, dims, std::ssize(sizes));
  EVOX_CHECK_SYM(min_count.sym_ge(0), kRolling, "min_count is ", min_count,
                 ", expected at least 0");
  const Statistic statistic = parse_statistic(function);
  return {statistic,
          std::move(ascending),
          WindowShape(std::move(all)),
          std::move(min_count),
          check_correction(kRolling, correction),
          check_q(kRolling, function, statistic == Statistic::kQuantile, q)};
}

RollingRequest RollingRequest::of(const Call& call) {
  const bool has_q = call.options.size() > 5;
  return of(call.shapes[0], call.options[0].toStringView(), call.options[1].toDimVector(),
            call.options[2].toSymIntVector(), call.options[3].toSymInt(),
            call.options[4].toDouble(),
            has_q ? call.options[5].toOptional<at::Scalar>() : std::nullopt);
}

RollingRequest RollingRequest::with(Statistic other) const {
  RollingRequest request = *this;
  request.statistic = other;
  return request;
}

RollingRequest RollingRequest::with_every_dim() const {
  RollingRequest request = *this;
  request.dims.resize(shape.dims().size());
  std::iota(request.dims.begin(), request.dims.end(), 0);
  return request;
}

std::optional<at::Scalar> RollingRequest::given_q() const {
  return statistic == Statistic::kQuantile ? std::optional<at::Scalar>(q) : std::nullopt;
}

Rolling RollingRequest::to_rolling() const {
  return {.statistic = statistic,
          .min_count = min_count.expect_int(),
          .correction = correction,
          .q = q};
}

std::vector<c10::SymInt> RollingRequest::geometry() const {
  std::vector<c10::SymInt> numbers;
  for (const int64_t named : dims) {
    const WindowDim& dim = shape.dims()[named];
    numbers.insert(numbers.end(), {dim.window, dim.stride, dim.low, dim.high});
  }
  return numbers;
}

c10::SymInt positions_of(c10::SymIntArrayRef windows) {
  c10::SymInt product = 1;
  for (const c10::SymInt& window : windows) {
    const int64_t known = window.maybe_as_int().value_or(1);
    if (known < 1) {
      return 0;
    }
    const bool overflows = product.maybe_as_int().value_or(1) > INT64_MAX / known;
    product = overflows ? INT64_MAX : product * window;
  }
  return product;
}

c10::SymInt RollingRequest::positions() const {
  at::SymDimVector windows;
  for (const int64_t named : dims) {
    windows.push_back(shape.dims()[named].window);
  }
  return positions_of(windows);
}

bool RollingRequest::needs_whole_windows() const {
  return TORCH_STATICALLY_KNOWN_TRUE(min_count.sym_eq(positions()));
}

RollingRequest RollingRequest::permuted(at::IntArrayRef order) const {
  const at::DimVector inverse = inverse_of(order);
  at::DimVector moved(dims.size());
  std::transform(dims.begin(), dims.end(), moved.begin(), [&](int64_t d) { return inverse[d]; });
  std::sort(moved.begin(), moved.end());
  return {statistic, moved, shape.permuted(order), min_count, correction, q};
}

Tensor RollingRequest::compute(const Tensor& input) const {
  return in_memory_order(input, *this, ordered_dims(*this), compute_statistic);
}

Tensor RollingRequest::call(const Tensor& input) const {
  static const auto kPrivate =
      find_operator<Tensor(const Tensor&, Name, at::IntArrayRef, c10::SymIntArrayRef, c10::SymInt,
                           double, const std::optional<at::Scalar>&)>("_rolling");
  return in_memory_order(input, *this, ordered_dims(*this),
                         [](const Tensor& tensor, const RollingRequest& request) {
                           return kPrivate.call(tensor, traits_of(request.statistic).name,
                                                request.dims, request.geometry(), request.min_count,
                                                request.correction, request.given_q());
                         });
}

}  // namespace evox_ops::ops
