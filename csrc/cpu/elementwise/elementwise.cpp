#include "cpu/elementwise/loops.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "core/elementwise/kernels.h"
#include "cpu/base/tiling.h"
#include "cpu/elementwise/fetcher.h"
#include "cpu/elementwise/pick_sums.h"
#include "cpu/elementwise/pieces.h"
#include "cpu/elementwise/route.h"

namespace evox_ops::cpu {
namespace {

std::vector<TileReader> readers_of(const Tiling& tiling, Inputs inputs, DType dtype) {
  std::vector<TileReader> readers;
  readers.reserve(inputs.size());
  for (const Input& input : inputs) {
    readers.emplace_back(tiling, readers.size() + 1, input, dtype);
  }
  return readers;
}

void map_by_rows(MapLoop loop, Layout layout, Inputs inputs, const Output& out) {
  const Blocks blocks(std::move(layout), 0);
  const int64_t width = size_of(out.dtype);
  const int64_t capacity = 8 * kStagedBytes / width;
  const auto [rows, columns] = blocks.plane();
  const Extent full{std::clamp<int64_t>(capacity / columns, 1, rows), smaller(columns, capacity)};
  const auto body = [&](const Tile& tile) {
    std::array<Rows, kMaxMapOperands> operands{};
    for (size_t i = 0; i < inputs.size(); ++i) {
      operands[i] = {inputs[i].address() + blocks.offset(tile, i + 1) * width, blocks.steps(i + 1)};
    }
    loop(out.data + blocks.offset(tile, 0) * width, operands.data(), tile.extent);
  };
  blocks.run(full, [&] { return body; });
}

void map_by_tiles(MapLoop loop, Layout layout, Inputs inputs, const Output& out) {
  const Tiling tiling(std::move(layout), out, addresses_of(inputs));
  tiling.run([&] {
    return [&, readers = readers_of(tiling, inputs, out.dtype)](const Tile& tile) mutable {
      std::array<Rows, kMaxMapOperands> operands{};
      for (size_t i = 0; i < readers.size(); ++i) {
        operands[i] = {readers[i].read(tile), {0, 1}};
      }
      loop(out.data + tiling.offset(tile, 0) * size_of(out.dtype), operands.data(),
           {1, tile.size()});
    };
  });
}

void map(MapLoop loop, const Dims& sizes, Inputs operands, const Output& out) {
  auto [route, layout] = choose_route(sizes, operands, out);
  if (route == ElementwiseRoute::kPieces) {
    Pieces(sizes, operands, out).run(loop);
  } else {
    (route == ElementwiseRoute::kRows ? map_by_rows : map_by_tiles)(loop, std::move(layout),
                                                                    operands, out);
  }
}

void select(Selection selection, const Dims& sizes, Inputs operands, const Output& out) {
  map(EVOX_LOOP(select_loop)(selection, out.dtype), sizes, operands, out);
}

void pass_to_pick(
    Selection selection, size_t pick, const Dims& sizes, Inputs operands, const Output& out) {
  map(EVOX_LOOP(pass_to_pick_loop)(selection, pick, out.dtype), sizes, operands, out);
}

void pass_to_numbers(const Dims& sizes, Inputs operands, const Output& out) {
  map(EVOX_LOOP(pass_to_numbers_loop)(out.dtype), sizes, operands, out);
}

// A block spans the loops along which the output and the input move least, so that both use whole
// cache lines.
void copy(const Dims& sizes, const Input& input, const Output& out) {
  constexpr int64_t kArea = 4096;
  constexpr int64_t kSide = 64;
  Layout layout = layout_of(sizes, out, {&input});
  const auto& loops = layout.loops();
  const auto densest =
      std::min_element(loops.begin(), loops.end(),
                       [](auto& a, auto& b) { return a.strides[1] < b.strides[1]; }) -
      loops.begin();
  const Blocks blocks(std::move(layout), densest > 0 ? densest - 1 : 0);
  const auto [rows, columns] = blocks.plane();
  const int64_t length = smaller(columns, densest > 0 ? kArea / smaller(rows, kSide) : kArea);
  const int64_t width = size_of(out.dtype);
  const CopyLoop loop = EVOX_LOOP(copy_loop)(width);
  const auto body = [&](const Tile& tile) {
    loop(out.data + blocks.offset(tile, 0) * width, blocks.steps(0),
         input.data + blocks.offset(tile, 1) * width, blocks.steps(1), tile.extent);
  };
  blocks.run({smaller(rows, kArea / length), length}, [&] { return body; });
}

void choose(const Dims& sizes, const Input& label, Inputs values, const Output& out) {
  SmallVector<const Input*> inputs = addresses_of(values);
  inputs.push_back(&label);
  const Tiling tiling(sizes, out, inputs);
  const auto value_count = static_cast<int>(values.size());
  const LabelLoop read_labels = EVOX_LOOP(label_loop)(label.dtype);

  const auto labels = [&] { return TileReader(tiling, inputs.size(), label, label.dtype); };
  const auto target = [&](const Tile& tile) {
    return out.data + tiling.offset(tile, 0) * size_of(out.dtype);
  };

  if (choose_route(values.size(), out.dtype) == ElementwiseRoute::kFetch) {
    tiling.run([&] {
      return [&, reader = labels(), fetcher = Fetcher(tiling, values),
              scratch = Scratch()](const Tile& tile) mutable {
        auto* choices = scratch.reserve<int32_t>(tile.size());
        read_labels(choices, reader.read(tile), value_count - 1, tile.size());
        const auto fetch = [&]<class T>() {
          fetcher.fetch(tile, choices, reinterpret_cast<T*>(target(tile)));
        };
        out.dtype == DType::kBool ? fetch.template operator()<Bool>()
                                  : visit_size(size_of(out.dtype), fetch);
      };
    });
    return;
  }
  const BlendLoop blend = EVOX_LOOP(blend_loop)(size_of(out.dtype));
  tiling.run([&] {
    return [&, reader = labels(), readers = readers_of(tiling, values, out.dtype),
            scratch = Scratch()](const Tile& tile) mutable {
      auto* choices = scratch.reserve<int32_t>(tile.size());
      const std::byte* first = reader.read(tile);
      // A mask is the same over long stretches, where only one value need be read.
      const int64_t width = size_of(label.dtype);
      const bool is_uniform = memcmp(first, first + width, (tile.size() - 1) * width) == 0;
      read_labels(choices, first, value_count - 1, is_uniform ? 1 : tile.size());
      if (is_uniform) {
        memcpy(target(tile), readers[choices[0]].read(tile), tile.size() * size_of(out.dtype));
        return;
      }
      std::array<const void*, kMaxBlendedValues> tiles{};
      std::ranges::transform(readers, tiles.begin(),
                             [&](TileReader& one) { return one.read(tile); });
      blend(target(tile), choices, tiles.data(), value_count, tile.size());
    };
  });
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::ElementwiseKernels evox_ops::ElementwiseKernels::kCpu{
    cpu::select, cpu::choose, cpu::copy, cpu::pass_to_pick, cpu::pass_to_numbers, cpu::sum_by_pick};
