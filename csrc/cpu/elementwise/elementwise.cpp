#include "cpu/elementwise/loops.h"

#include <array>
#include <vector>

#include "core/elementwise/kernels.h"
#include "cpu/base/tiling.h"
#include "cpu/elementwise/fetcher.h"
#include "cpu/elementwise/pieces.h"

namespace evox_ops::cpu {
namespace {

std::vector<const Input*> addresses_of(const std::vector<Input>& inputs) {
  std::vector<const Input*> addresses;
  addresses.reserve(inputs.size() + 1);
  for (const Input& input : inputs) {
    addresses.push_back(&input);
  }
  return addresses;
}

std::vector<TileReader> readers_of(const Tiling& tiling,
                                   const std::vector<Input>& inputs,
                                   DType dtype) {
  std::vector<TileReader> readers;
  readers.reserve(inputs.size());
  for (const Input& input : inputs) {
    readers.emplace_back(tiling, readers.size() + 1, input, dtype);
  }
  return readers;
}

[[gnu::noinline]] void select_by_tiles(SelectLoop loop,
                                       const Dims& sizes,
                                       const std::vector<Input>& operands,
                                       const Output& out) {
  const Tiling tiling(sizes, out, addresses_of(operands));
  tiling.run([&] {
    return [&, readers = readers_of(tiling, operands, out.dtype)](const Tile& tile) mutable {
      loop(out.data + tiling.offset(tile, 0) * size_of(out.dtype), readers[0].read(tile),
           readers[1].read(tile), readers.back().read(tile), tile.size());
    };
  });
}

void select(Selection selection,
            const Dims& sizes,
            const std::vector<Input>& operands,
            const Output& out) {
  const SelectLoop loop = EVOX_FOR_ISA_UP_TO_AVX2(select_loop)(selection, out.dtype);
  if (Pieces::suits(sizes, operands, out)) {
    Pieces(sizes, operands, out).run(loop);
  } else {
    select_by_tiles(loop, sizes, operands, out);
  }
}

void choose(const Dims& sizes,
            const Input& label,
            const std::vector<Input>& values,
            const Output& out) {
  std::vector<const Input*> inputs = addresses_of(values);
  inputs.push_back(&label);
  const Tiling tiling(sizes, out, inputs);
  const auto value_count = static_cast<int>(values.size());
  const LabelLoop read_labels = EVOX_FOR_ISA_UP_TO_AVX2(label_loop)(label.dtype);

  // Runs `make_filler()(tile, choices, target)` on every tile.
  const auto run = [&](const auto& make_filler) {
    tiling.run([&] {
      return
          [&, fill = make_filler(), labels = TileReader(tiling, inputs.size(), label, label.dtype),
           scratch = Scratch()](const Tile& tile) mutable {
            auto* choices = scratch.template reserve<int32_t>(tile.size());
            read_labels(choices, labels.read(tile), value_count - 1, tile.size());
            fill(tile, choices, out.data + tiling.offset(tile, 0) * size_of(out.dtype));
          };
    });
  };

  const BlendLoop blend = EVOX_FOR_ISA_UP_TO_AVX2(blend_loop)(size_of(out.dtype));
  if (blend != nullptr && value_count <= kMaxBlendedValues) {
    run([&] {
      return [&, readers = readers_of(tiling, values, out.dtype)](
                 const Tile& tile, const int32_t* choices, std::byte* target) mutable {
        std::array<const void*, kMaxBlendedValues> tiles{};
        std::transform(readers.begin(), readers.end(), tiles.begin(),
                       [&](TileReader& reader) { return reader.read(tile); });
        blend(target, choices, tiles.data(), value_count, tile.size());
      };
    });
  } else {
    run([&] {
      return [&, fetcher = Fetcher(tiling, values)](const Tile& tile, const int32_t* choices,
                                                    std::byte* target) mutable {
        const auto fetch = [&]<class T>() {
          fetcher.fetch(tile, choices, reinterpret_cast<T*>(target));
        };
        out.dtype == DType::kBool ? fetch.template operator()<Bool>()
                                  : visit_size(size_of(out.dtype), fetch);
      };
    });
  }
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::ElementwiseKernels evox_ops::ElementwiseKernels::kCpu{cpu::select, cpu::choose};
