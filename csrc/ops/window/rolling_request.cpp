#include <algorithm>
#include <utility>

#include "ops/base/names.h"
#include "ops/base/registration.h"
#include "ops/reduce/reduce.h"
#include "ops/window/call.h"
#include "ops/window/rolling.h"

namespace evox_ops::ops {
namespace {

constexpr size_t kNumbersPerRolledDim = 4;

// A symbolic value is checked when the kernel runs.
WindowDim checked_dim(const c10::SymInt& size, c10::SymIntArrayRef row) {
  WindowDim dim{size, row[0], row[1], row[2], row[3], 1, 1};
  EVOX_CHECK_SYM(dim.window.sym_ge(1), kRolling, "window has ", dim.window,
                 ", expected at least 1");
  EVOX_CHECK_SYM(dim.stride.sym_ge(1), kRolling, "stride has ", dim.stride,
                 ", expected at least 1");
  for (const auto& [name, number] :
       {std::pair("window", row[0]), {"padding", row[2]}, {"padding", row[3]}}) {
    const int64_t known = number.maybe_as_int().value_or(0);
    EVOX_CHECK(ValueError, known >= -kMaxWindowSpan && known <= kMaxWindowSpan, kRolling, name,
               " has ", known, ", expected a magnitude of at most 2^61");
  }
  return dim;
}

}  // namespace

Statistic parse_statistic(Name function) {
  static const auto kNames = names_of(all_rows<Statistic>(), [](Statistic) { return true; });
  return parse_name(kRolling, "function", function, kNames);
}

RollingRequest RollingRequest::of(c10::SymIntArrayRef sizes,
                                  Name function,
                                  at::IntArrayRef dims,
                                  c10::SymIntArrayRef geometry,
                                  c10::SymInt min_count,
                                  double correction) {
  EVOX_CHECK(ValueError, geometry.size() == kNumbersPerRolledDim * dims.size(), kRolling,
             "geometry is ", geometry, ", expected four numbers for each of the dims ", dims);
  EVOX_CHECK(ValueError, dims.empty() || !sizes.empty(), kRolling, "dims is ", dims,
             ", expected none for a 0-d input");
  std::vector<WindowDim> all;
  all.reserve(sizes.size());
  for (const c10::SymInt& size : sizes) {
    all.push_back({size, 1, 1, 0, 0, 1, 1});
  }
  at::DimVector ascending;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t dim = ascending.emplace_back(wrap_dim(kRolling, dims[i], std::ssize(sizes)));
    all[dim] =
        checked_dim(sizes[dim], geometry.slice(kNumbersPerRolledDim * i, kNumbersPerRolledDim));
  }
  std::sort(ascending.begin(), ascending.end());
  const auto* repeated = std::adjacent_find(ascending.begin(), ascending.end());
  EVOX_CHECK(ValueError, repeated == ascending.end(), kRolling, "dim is ", dims,
             ", expected no repeated dim but got ", *repeated, " twice");
  EVOX_CHECK_SYM(min_count.sym_ge(0), kRolling, "min_count is ", min_count,
                 ", expected at least 0");
  return {parse_statistic(function), std::move(ascending), WindowShape(std::move(all)),
          std::move(min_count), check_correction(kRolling, correction)};
}

c10::SymInt RollingRequest::positions() const {
  c10::SymInt product = 1;
  for (const WindowDim& dim : shape.dims()) {
    const bool overflows =
        product.maybe_as_int().value_or(1) > INT64_MAX / dim.window.maybe_as_int().value_or(1);
    product = overflows ? INT64_MAX : product * dim.window;
  }
  return product;
}

bool RollingRequest::needs_whole_windows() const {
  return TORCH_STATICALLY_KNOWN_TRUE(min_count.sym_eq(positions()));
}

// Spares a channels-last or transposed input a copy, and gives the result its layout. Indices and
// ties go by the order of `dims`, so for a selection they must stay in order.
template <class Run>
Tensor RollingRequest::in_memory_order(const Tensor& input, const Run& run) const {
  if (const auto order = other_memory_order(input)) {
    const at::DimVector inverse = inverse_of(*order);
    at::DimVector moved(dims.size());
    std::transform(dims.begin(), dims.end(), moved.begin(), [&](int64_t d) { return inverse[d]; });
    if (!traits_of(statistic).is_selection || std::is_sorted(moved.begin(), moved.end())) {
      std::sort(moved.begin(), moved.end());
      const RollingRequest request{statistic, moved, shape.permuted(*order), min_count, correction};
      return run(input.permute(*order), request).permute(inverse);
    }
  }
  return run(input, *this);
}

Tensor RollingRequest::compute(const Tensor& input) const {
  return in_memory_order(input, compute_statistic);
}

Tensor RollingRequest::call(const Tensor& input) const {
  static const auto kPrivate = find_operator<Tensor(
      const Tensor&, Name, at::IntArrayRef, c10::SymIntArrayRef, c10::SymInt, double)>("_rolling");
  return in_memory_order(input, [](const Tensor& tensor, const RollingRequest& request) {
    std::vector<c10::SymInt> geometry;
    for (const int64_t named : request.dims) {
      const WindowDim& dim = request.shape.dims()[named];
      geometry.insert(geometry.end(), {dim.window, dim.stride, dim.low, dim.high});
    }
    return kPrivate.call(tensor, traits_of(request.statistic).name, request.dims, geometry,
                         request.min_count, request.correction);
  });
}

}  // namespace evox_ops::ops
