#include "cpu/window/product_loops.h"

#include "core/window/product.h"
#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

template <class V, bool kIsPlain>
void run_columns(const ProductCall& call,
                 const WindowLine& line,
                 int64_t outer,
                 int64_t column,
                 std::byte* scratch) {
  using T = Element<V>;
  const JetAlgebra<V> algebra{kIsPlain ? 1 : call.jet_length};
  const Jets<T> memory{reinterpret_cast<T*>(scratch), kLaneCount<V>,
                       algebra.length * kLaneCount<V>};
  // Plain numbers stay in registers.
  T registers[2 * kLaneCount<V>];
  const Jets<T> spare{kIsPlain ? registers : memory.data, memory.coefficient_step, memory.step};
  run_product_line(algebra, call, line, 0, outer, column, spare, memory[2]);
}

template <class T>
void run_tile(const ProductCall& call,
              const WindowLine& line,
              ProductTile tile,
              std::byte* scratch) {
  for_lanes<T>(tile.width, [&]<class V>(int64_t i) {
    auto* loop = call.jet_length == 1 ? run_columns<V, kIsTuned> : run_columns<V, false>;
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
