#include "cpu/simd/window_product.h"

#include "core/window_product.h"
#include "cpu/simd/vector.h"

namespace evox_ops::cpu {
namespace {

template <class V, bool kIsPlain>
void run_columns(
    const ProductCall& call, WindowLine line, int64_t outer, int64_t column, std::byte* scratch) {
  using T = Element<V>;
  const JetAlgebra<V> algebra{kIsPlain ? 1 : call.jet_length};
  const auto along = [&]<class U>(U* data, int64_t size, int64_t first, int64_t step) {
    return Jets<U>{data + (outer * size + first) * call.inner + column,
                   call.outer * size * call.inner, smaller(step, size) * call.inner};
  };
  const auto elements = [&](auto* data) {
    return along(data, call.axis.size, line.first_element, line.element_step);
  };
  const auto outputs = [&](auto* data) {
    return along(data, call.axis.out_size, line.first_output, line.output_step);
  };
  const Jets<const T> x = elements(reinterpret_cast<const T*>(call.x));
  T* out = reinterpret_cast<T*>(call.out);
  const Jets<T> memory{reinterpret_cast<T*>(scratch), kLaneCount<V>,
                       algebra.length * kLaneCount<V>};
  // Plain numbers stay in registers.
  T registers[2 * kLaneCount<V>];
  const Jets<T> spare{kIsPlain ? registers : memory.data, memory.coefficient_step, memory.step};

  for (int64_t first = 0; first < line.output_count;) {
    const GroupSide before{line, line.group_from(first), true};
    if (call.out_grad == nullptr) {
      for (int64_t output = first; output < before.group.end; ++output) {
        algebra.assign(outputs(out)[output], 1);
      }
      multiply_by_side(algebra, before, outputs(out), x, spare);
      multiply_by_side(algebra, before.opposite(), outputs(out), x, spare);
    } else {
      const Jets<const T> out_grad = outputs(reinterpret_cast<const T*>(call.out_grad));
      add_side_gradient(algebra, before, elements(out), x, out_grad, memory[2], spare);
      add_side_gradient(algebra, before.opposite(), elements(out), x, out_grad, memory[2], spare);
    }
    first = before.group.end;
  }
}

template <class T>
void run_tile(const ProductCall& call,
              const WindowLine& line,
              ProductTile tile,
              std::byte* scratch) {
  for_lanes<T>(tile.width, [&]<class V>(int64_t i) {
    auto* loop = call.jet_length == 1 ? run_columns<V, true> : run_columns<V, false>;
    loop(call, line, tile.outer, tile.first_column + i, scratch);
  });
}

}  // namespace

template <Isa>
ProductLoop product_loop(DType dtype) {
  return dtype == DType::kFloat32 ? run_tile<float> : run_tile<double>;
}

template ProductLoop product_loop<kIsa>(DType);

}  // namespace evox_ops::cpu
