// The one choice among the CPU's ways to run an elementwise operator.
#pragma once

#include <algorithm>
#include <utility>

#include "cpu/base/routes.h"
#include "cpu/base/tiling.h"
#include "cpu/elementwise/loops.h"

namespace evox_ops::cpu {

// A pattern shows what the operands may be, for an output [rows, columns].
enum class ElementwiseRoute : uint8_t {
  kPieces,  // [rows, columns], [1, columns] or [1, 1], all dense: with no loop nest at all
  kRows,    // the same or [rows, 1], in any nest, if rows are long: each where it lies
  kTiles,   // anything: copied and converted a tile at a time
  kBlend,   // `switch` among few values: a tile of each is read
  kFetch,   // `switch` among many: only the chosen elements are
};

inline bool has_pieces(const Dims& sizes, Inputs operands, const Output& out) {
  const auto is_dense_or_repeated = [&](const Input& input) {
    const Steps steps{input.strides[0], input.strides[1]};
    return steps.row == 0 ? steps.column <= 1 : is_dense(steps, {sizes[0], sizes[1]});
  };
  // Threads share out whole rows.
  return sizes.size() == 2 && out.strides[0] == sizes[1] && out.strides[1] == 1 &&
         sizes[1] <= kGrainElements && std::ranges::all_of(operands, is_dense_or_repeated);
}

// Whether rows are dense, and long enough to repay a loop each. Copying out one element for each
// row costs more than copying rows does.
inline bool has_long_rows(const Layout& layout, DType dtype) {
  if (layout.loops().empty()) {
    return false;
  }
  const auto& [length, steps] = layout.loops()[0];
  bool has_row_constant = false;
  for (size_t operand = 1; layout.loops().size() > 1 && operand < steps.size(); ++operand) {
    has_row_constant |= steps[operand] == 0 && layout.loops()[1].strides[operand] != 0;
  }
  return length * size_of(dtype) >= (has_row_constant ? 32 : 128) && std::ranges::max(steps) == 1;
}

// With the loop nest, if the route has one.
inline std::pair<ElementwiseRoute, Layout> choose_route(const Dims& sizes,
                                                        Inputs operands,
                                                        const Output& out) {
  using enum ElementwiseRoute;
  const bool converts = std::ranges::any_of(
      operands, [&](const Input& input) { return needs_conversion(input.dtype, out.dtype); });
  if (!converts && has_pieces(sizes, operands, out)) {
    return {recorded(Family::kElementwise, kPieces), Layout({}, 0)};
  }
  Layout layout = layout_of(sizes, out, addresses_of(operands));
  const ElementwiseRoute route = !converts && has_long_rows(layout, out.dtype) ? kRows : kTiles;
  return {recorded(Family::kElementwise, route), std::move(layout)};
}

// The widest elements fit no lane.
inline ElementwiseRoute choose_route(size_t value_count, DType dtype) {
  const bool blends = value_count <= kMaxBlendedValues && dtype != DType::kBits128;
  return recorded(Family::kElementwise,
                  blends ? ElementwiseRoute::kBlend : ElementwiseRoute::kFetch);
}

}  // namespace evox_ops::cpu
