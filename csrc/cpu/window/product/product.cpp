#include "cpu/window/product/loops.h"

#include <algorithm>

#include "core/window/geometry.h"
#include "cpu/base/runtime.h"
#include "cpu/window/product/product.h"

namespace evox_ops::cpu {
namespace {

void gradient_of_whole_lines(const ProductCall& call) {
  const OthersLoop loop = EVOX_LOOP(product_of_others_loop)(call.dtype);
  const int64_t width = std::min(kMaxOthersColumns, call.inner);
  const int64_t tiles_per_outer = ceil_div(call.inner, width);
  parallel_for(call.outer * tiles_per_outer, kGrainElements / (width * call.axis.size),
               [&](int64_t begin, int64_t end) {
                 for (int64_t tile = begin; tile < end; ++tile) {
                   const int64_t column = tile % tiles_per_outer * width;
                   loop(call,
                        {tile / tiles_per_outer, column, std::min(width, call.inner - column)});
                 }
               });
}

}  // namespace

void window_product(const ProductCall& call) {
  const WindowAxis& axis = call.axis;
  if (call.out_grad != nullptr && call.jet_length == 1 && axis.out_size == 1 && axis.low == 0 &&
      axis.window == axis.size && axis.base_dilation == 1 && axis.window_dilation == 1) {
    gradient_of_whole_lines(call);
    return;
  }
  constexpr int64_t kCacheLine = 64;
  const ProductLoop loop = EVOX_LOOP(product_loop)(call.dtype);
  const int64_t width = std::min(kCacheLine / size_of(call.dtype), call.inner);
  const int64_t tiles_per_outer = ceil_div(call.inner, width);
  const int64_t tile_elements = width * (call.axis.size + call.axis.out_size);
  const int64_t lines = call.axis.line_count();
  const auto run_tiles = [&](int64_t begin, int64_t end) {
    Scratch scratch;
    for (int64_t first_output = 0; first_output < lines; ++first_output) {
      const WindowLine line = call.axis.line(first_output);
      scratch.reserve((line.reach() + 2) * call.jet_length * width * size_of(call.dtype));
      for (int64_t tile = begin; tile < end; ++tile) {
        const int64_t column = tile % tiles_per_outer * width;
        loop(call, line, {tile / tiles_per_outer, column, std::min(width, call.inner - column)},
             scratch.data());
      }
    }
  };
  parallel_for(call.outer * tiles_per_outer, kGrainElements / tile_elements, run_tiles);
}

}  // namespace evox_ops::cpu
