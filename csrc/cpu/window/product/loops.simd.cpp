#include "cpu/window/product/loops.h"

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

// Multiplies each running product into an element of `out`, or starts that with it, and then
// takes in the element of `x`.
template <bool kStarts, class T>
EVOX_INLINE void pass_row(T* running, T* out, const T* x, int64_t count) {
  for_lanes<T>(count, [=]<class V>(int64_t i) {
    const V product = load<V>(running + i);
    store(out + i, kStarts ? product : product * load<V>(out + i));
    store(running + i, product * load<V>(x + i));
  });
}

// An element gets the product of those before it on the way down, and of those after it on the way
// up. Narrow rows go several at a time, and the products of their neighbours join in at the turn.
template <class T>
void product_of_others(const ProductCall& call, ProductTile tile) {
  const int64_t size = call.axis.size;
  const int64_t group =
      call.inner > 16 ? 1 : larger<int64_t>(smaller(64 / call.inner, size / 8), 1);
  const int64_t first = tile.outer * size * call.inner + tile.first_column;
  const T* x = reinterpret_cast<const T*>(call.x) + first;
  const T* grad =
      reinterpret_cast<const T*>(call.out_grad) + tile.outer * call.inner + tile.first_column;
  T* out = reinterpret_cast<T*>(call.out) + first;
  const auto width_at = [&](int64_t row) { return smaller(group, size - row) * tile.width; };

  T down[kMaxOthersColumns];
  T up[kMaxOthersColumns];
  for (int64_t i = 0; i < group * tile.width; ++i) {
    down[i] = 1;
  }
  int64_t row = 0;
  for (; row < size; row += group) {
    pass_row<true>(down, out + row * call.inner, x + row * call.inner, width_at(row));
  }
  for (int64_t column = 0; column < tile.width; ++column) {
    T before = grad[column];
    T after = 1;
    for (int64_t i = column; i < group * tile.width; before *= down[i], i += tile.width) {
      up[i] = before;
    }
    for (int64_t i = (group - 1) * tile.width + column; i >= 0; after *= down[i], i -= tile.width) {
      up[i] *= after;
    }
  }
  for (row -= group; row >= 0; row -= group) {
    pass_row<false>(up, out + row * call.inner, x + row * call.inner, width_at(row));
  }
  // An unused product passes nothing on, also where its factors or their products are not finite.
  for (int64_t column = 0; column < tile.width; ++column) {
    for (int64_t first_row = 0; first_row < group && grad[column] == 0; ++first_row) {
      const int64_t i = first_row * tile.width + column;
      for (row = first_row; row < size && up[i] * down[i] != 0; row += group) {
        out[row * call.inner + column] = 0;
      }
    }
  }
}

}  // namespace

template <Isa>
OthersLoop product_of_others_loop(DType dtype) {
  return dtype == DType::kFloat32 ? product_of_others<float> : product_of_others<double>;
}

template <Isa>
ProductLoop product_loop(DType dtype) {
  return dtype == DType::kFloat32 ? run_tile<float> : run_tile<double>;
}

template ProductLoop product_loop<kIsa>(DType);
template OthersLoop product_of_others_loop<kIsa>(DType);

}  // namespace evox_ops::cpu
