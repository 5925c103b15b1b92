#include "ops/search/request.h"

#include "ops/base/promotion.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

void check_points(Name op, Name name, const Tensor& points) {
  check_tensor(op, {name}, points);
  EVOX_CHECK(ValueError, points.dim() >= 2, op, name, " has shape ", points.sym_sizes(),
             ", expected [..., points, columns]");
}

c10::SymIntArrayRef batch_shape(const Tensor& points) {
  return points.sym_sizes().slice(0, points.dim() - 2);
}

// Rows of no columns behave as rows of one zero do, which spares the kernels a case.
Tensor prepare_points(const Tensor& points, at::ScalarType dtype) {
  if (points.size(-1) > 0) {
    return convert_once(points, dtype);
  }
  at::DimVector shape(points.sizes());
  shape.back() = 1;
  return points.new_zeros({}, dtype).expand(shape);
}

}  // namespace

at::SymDimVector check_search(Name op, const Tensor& x, Name y_name, const Tensor& y) {
  check_points(op, "x", x);
  check_points(op, y_name, y);
  EVOX_CHECK(Error, y.device() == x.device(), op, "y is on device ", y.device(), ", expected ",
             x.device(), " like x");
  EVOX_CHECK_SYM(y.sym_size(-1).sym_eq(x.sym_size(-1)), op, "y has shape ", y.sym_sizes(),
                 ", expected ", x.sym_size(-1), " columns like x");
  const int64_t candidates = y.sym_size(-2).maybe_as_int().value_or(0);
  EVOX_CHECK(ValueError, candidates <= INT32_MAX, op, y_name, " has ", candidates,
             " points in a set, expected under 2^31");
  // The kernels round a set up to whole tiles, whose size in bytes must not overflow.
  const int64_t columns = y.sym_size(-1).maybe_as_int().value_or(0);
  EVOX_CHECK(ValueError, columns <= INT32_MAX, op, "x has ", columns,
             " columns, expected under 2^31");
  at::SymDimVector batch(batch_shape(x));
  broadcast_with(op, {"the batch of y"}, batch_shape(y), batch);
  return batch;
}

Tensor convert_once(const Tensor& tensor, at::ScalarType dtype) {
  if (tensor.scalar_type() == dtype) {
    return tensor;
  }
  return with_plain_bools(without_repeats(tensor)).to(dtype).expand(tensor.sizes());
}

PreparedSearch::PreparedSearch(const Tensor& x,
                               const Tensor& y,
                               c10::SymIntArrayRef batch,
                               at::ScalarType dtype)
    : x_(prepare_points(x, dtype)),
      y_(y.is_same(x) ? x_ : prepare_points(y, dtype)),
      call_{Dims(C10_AS_INTARRAYREF_SLOW(batch)),
            x_.size(-2),
            y_.size(-2),
            x_.size(-1),
            as_input(x_, batch.size() + 2),
            as_input(y_, batch.size() + 2)} {}

}  // namespace evox_ops::ops
