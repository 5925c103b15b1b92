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

}  // namespace

template <Isa>
MarkLoop mark_loop(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> MarkLoop { return mark<T>; });
}

template MarkLoop mark_loop<kIsa>(DType);

}  // namespace evox_ops::cpu
