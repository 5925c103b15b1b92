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

template <Isa>
ProductLoop product_loop(DType dtype);

}  // namespace evox_ops::cpu
