// The inner loop of window products on jets.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/window/product_call.h"
#include "cpu/base/isa.h"

namespace evox_ops::cpu {

// Columns [first_column, first_column + width) of one outer index.
struct ProductTile {
  int64_t outer;
  int64_t first_column;
  int64_t width;
};

// The scratch memory holds line.reach() + 2 jets whose coefficients are `width` elements.
using ProductLoop = void (*)(const ProductCall& call,
                             const WindowLine& line,
                             ProductTile tile,
                             std::byte* scratch);

template <Isa = Isa::kAvx2>
ProductLoop product_loop(DType dtype);

// The gradient of a window that is its whole line, on plain numbers. The tile has at most this
// many columns.
inline constexpr int64_t kMaxOthersColumns = 512;
using OthersLoop = void (*)(const ProductCall& call, ProductTile tile);

template <Isa = Isa::kAvx2>
OthersLoop product_of_others_loop(DType dtype);

}  // namespace evox_ops::cpu
