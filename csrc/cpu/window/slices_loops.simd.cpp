#include "cpu/window/slices_loops.h"

#include "core/base/order.h"
#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

template <class T>
void mark(int64_t* __restrict marks, const void* elements, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    marks[i] = -static_cast<int32_t>(is_nan(static_cast<const T*>(elements)[i]));
  }
}

// Adds start, start + step, and so on.
EVOX_INLINE void offset_run(int64_t* indices, int64_t count, int64_t start, int64_t step) {
  for (int64_t i = 0; i < count; ++i) {
    indices[i] += indices[i] < 0 ? 0 : start + i * step;
  }
}

void offset(int64_t* indices, Extent extent, int64_t first, int64_t stride) {
  if (extent.columns == 1) {
    offset_run(indices, extent.rows, first * stride, stride);
    return;
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    offset_run(indices + row * extent.columns, extent.columns, (first + row) * stride, 0);
  }
}

}  // namespace

template <Isa>
MarkLoop mark_loop(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> MarkLoop { return mark<T>; });
}

template <Isa>
OffsetLoop offset_loop() {
  return offset;
}

template MarkLoop mark_loop<kIsa>(DType);
template OffsetLoop offset_loop<kIsa>();

}  // namespace evox_ops::cpu
