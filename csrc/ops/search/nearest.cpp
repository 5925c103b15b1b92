// nearest.

#include <ATen/OpMathType.h>

#include <optional>
#include <tuple>

#include "ops/base/names.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/search/request.h"

namespace evox_ops::ops {
namespace {

constexpr Name kNearest = "nearest";

using Candidates = std::optional<Tensor>;
using DistancesAndIndices = std::tuple<Tensor, Tensor>;

struct NearestRequest {
  at::SymDimVector shape;  // of the results
  at::ScalarType dtype;
  Metric metric;
};

void check_floating(Name name, const Tensor& points) {
  EVOX_CHECK(TypeError, points.is_floating_point(), kNearest, name, " has dtype ",
             dtype_name(points.scalar_type()), ", expected float16, bfloat16, float32 or float64");
}

NearestRequest check_nearest(const Tensor& x,
                             const Candidates& given_y,
                             const c10::SymInt& k,
                             Name metric) {
  const Tensor& y = given_y ? *given_y : x;
  at::SymDimVector shape = check_search(kNearest, x, given_y ? "y" : "x", y);
  check_floating("x", x);
  check_floating("y", y);
  EVOX_CHECK_SYM(k.sym_ge(1), kNearest, "k is ", k, ", expected at least 1");
  shape.append({x.sym_size(-2), k});
  check_fits_memory(kNearest, shape, at::kLong);
  return {shape, c10::promoteTypes(x.scalar_type(), y.scalar_type()), parse_metric(metric)};
}

// NOLINTBEGIN(performance-unnecessary-value-param): the dispatcher passes a SymInt by value
DistancesAndIndices nearest_by_kernel(const Tensor& x,
                                      const Candidates& y,
                                      c10::SymInt k,
                                      Name metric) {
  const NearestRequest request = check_nearest(x, y, k, metric);
  const c10::SymIntArrayRef shape = request.shape;
  const at::ScalarType dtype = x.is_meta() ? request.dtype : at::toOpMathType(request.dtype);
  const Tensor distances = allocate_result(kNearest, shape, x.options().dtype(dtype));
  const Tensor indices = allocate_result(kNearest, shape, x.options().dtype(at::kLong));
  if (needs_values(indices)) {
    const PreparedSearch search(x, y.value_or(x), shape.slice(0, shape.size() - 2), dtype);
    OnDevice<SearchKernels>(kNearest, x.device())
        ->nearest(search.call(),
                  {indices.size(-1), request.metric, !y, as_output(distances), as_output(indices)});
  }
  return {distances.to(request.dtype), indices};
}

DistancesAndIndices nearest_by_composite(const Tensor& x,
                                         const Candidates& y,
                                         c10::SymInt k,
                                         Name metric) {
  static const auto kPrivate = find_operator<decltype(nearest_by_kernel)>("_nearest");
  check_nearest(x, y, k, metric);
  return kPrivate.call(x, y, k, metric);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

Metric parse_metric(Name metric) {
  static const std::vector<Named<Metric>> kNames{
      {"euclidean", Metric::kEuclidean}, {"angle", Metric::kAngle}, {"plus", Metric::kPlus}};
  return parse_name(kNearest, "metric", metric, kNames);
}

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library,
           "nearest(Tensor x, Tensor? y=None, SymInt k=1, str metric=\"euclidean\")"
           " -> (Tensor distances, Tensor indices)")
      .composite(TORCH_FN(nearest_by_composite))
      .kernel(TORCH_FN(nearest_by_kernel))
      .batched_by_composite();
  Operator(library, "_nearest(Tensor x, Tensor? y, SymInt k, str metric) -> (Tensor, Tensor)")
      .kernel(TORCH_FN(nearest_by_kernel))
      .autograd(Boxed<differentiate<kNearestFormula>>{});
}

}  // namespace evox_ops::ops
