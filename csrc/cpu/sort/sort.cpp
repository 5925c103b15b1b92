#include "cpu/sort/loops.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "core/sort/kernels.h"
#include "cpu/base/runtime.h"
#include "cpu/base/staging.h"
#include "cpu/sort/line_sorter.h"
#include "cpu/sort/monotone.h"
#include "cpu/sort/statistics.h"

namespace evox_ops::cpu {
namespace {

// The lines to sort. Operand 0 of the layout is the output, and operand i + 1 is keys[i].
struct Lines {
  Layout layout;
  int64_t length;
  size_t dim;
};

// Shorter lines, and strided ones, are ranked faster than they are looked at one by one.
constexpr int64_t kMinSurveyedLength = 24;

std::vector<LineKey> keys_along(Inputs keys, size_t dim) {
  std::vector<LineKey> line_keys;
  line_keys.reserve(keys.size());
  for (const Input& key : keys) {
    line_keys.push_back(line_key(key.dtype, key.strides[dim]));
  }
  return line_keys;
}

// `offset(operand)` is where the line starts.
template <class Offset>
void point_at_line(std::span<LineKey> line_keys, Inputs keys, const Offset& offset) {
  for (size_t key = 0; key < keys.size(); ++key) {
    line_keys[key].data = keys[key].data + offset(key + 1) * line_keys[key].element_size;
  }
}

void sort_one_by_one(const Lines& lines, Inputs keys, const Output& out) {
  const int64_t out_step = out.strides[lines.dim];
  const auto sort_range = [&](int64_t begin, int64_t end) {
    std::vector<LineKey> line_keys = keys_along(keys, lines.dim);
    LineSorter sorter(line_keys, lines.length);
    RunWriter writer(DType::kInt64, DType::kInt64);
    Scratch order;
    for (int64_t line = begin; line < end; ++line) {
      point_at_line(line_keys, keys,
                    [&](size_t operand) { return lines.layout.offset(line, operand); });
      std::byte* target = out.data + lines.layout.offset(line, 0) * size_of(out.dtype);
      if (out_step == 1) {
        sorter.sort(reinterpret_cast<int64_t*>(target));
      } else {
        sorter.sort(order.reserve<int64_t>(lines.length));
        writer.write(target, out_step, order.data(), lines.length);
      }
    }
  };
  for_lines(lines.layout.count(), lines.length, sort_range);
}

// Each row of `extent` is a short line, and `strides` lead each operand to the next one.
bool sort_if_all_monotone(std::span<LineKey> keys,
                          const Dims& strides,
                          Extent extent,
                          int64_t* order) {
  std::array<uint8_t, kMaxRankedLength> spare{};
  for (int64_t line = 0; line < extent.rows; ++line) {
    if (!sort_if_monotone(keys, std::span(order + line * strides[0], extent.columns),
                          spare.data())) {
      return false;
    }
    for (size_t k = 0; line + 1 < extent.rows && k < keys.size(); ++k) {
      keys[k].data += strides[k + 1] * keys[k].element_size;
    }
  }
  return true;
}

// Ranks the elements of many short lines at once, from the last key to the first.
void sort_side_by_side(Lines lines, Inputs keys, const Output& out) {
  const Layout::Loop across = lines.layout.take();
  const int64_t length = lines.length;
  const int64_t tile_size = smaller(across.size, larger<int64_t>(32, 1024 / length / 16 * 16));
  const int64_t tiles_per_run = ceil_div(across.size, tile_size);
  const int64_t capacity = tile_size * length;

  const auto sort_tiles = [&](int64_t begin, int64_t end) {
    std::vector<BlockReader> readers;
    readers.reserve(keys.size());
    for (const Input& key : keys) {
      readers.emplace_back(key.dtype, key.dtype);
    }
    const Scratch memory(capacity * (2 * int64_t{sizeof(uint64_t)} + 2 * int64_t{sizeof(int32_t)}));
    auto* spare = memory.data<uint64_t>();
    auto* dense = reinterpret_cast<std::byte*>(spare + capacity);
    auto* ranks = reinterpret_cast<int32_t*>(spare + 2 * capacity);
    int32_t* new_ranks = ranks + capacity;
    const Steps steps{out.strides[lines.dim], across.strides[0]};
    std::vector<LineKey> line_keys = keys_along(keys, lines.dim);
    const bool surveys = length >= kMinSurveyedLength && steps.row == 1 &&
                         std::ranges::all_of(line_keys, [](auto& key) { return key.step == 1; });
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t first = tile % tiles_per_run * tile_size;
      const int64_t width = smaller(tile_size, across.size - first);
      const auto offset = [&](size_t operand) {
        return lines.layout.offset(tile / tiles_per_run, operand) + first * across.strides[operand];
      };
      int64_t* target = reinterpret_cast<int64_t*>(out.data) + offset(0);
      point_at_line(line_keys, keys, offset);
      if (surveys && sort_if_all_monotone(line_keys, across.strides, {width, length}, target)) {
        continue;
      }
      for (int32_t i = 0; i < length; ++i) {
        std::fill_n(ranks + i * width, width, i);
      }
      for (size_t k = keys.size(); k-- > 0;) {
        const Input& key = keys[k];
        readers[k].read_into(dense, key.data + offset(k + 1) * size_of(key.dtype),
                             {key.strides[lines.dim], across.strides[k + 1]}, {length, width});
        EVOX_LOOP(key_loops)(key.dtype).rank_columns(new_ranks, ranks, dense, {length, width},
                                                     spare);
        std::swap(ranks, new_ranks);
      }
      for (int64_t i = 0; i < length; ++i) {
        for (int64_t line = 0; line < width; ++line) {
          target[ranks[i * width + line] * steps.row + line * steps.column] = i;
        }
      }
    }
  };
  parallel_for(tiles_per_run * lines.layout.count(), ceil_div(2 * kSortGrain, capacity),
               sort_tiles);
}

void lexsort(const Dims& sizes, size_t dim, Inputs keys, const Output& out) {
  SmallVector<const Dims*> strides{&out.strides};
  for (const Input& key : keys) {
    strides.push_back(&key.strides);
  }
  Lines lines{make_layout(sizes, strides, [&](size_t other) { return other != dim; }), sizes[dim],
              dim};
  const auto& loops = lines.layout.loops();
  if (lines.length <= kMaxRankedLength && !loops.empty() && 2 * loops[0].size >= lines.length) {
    sort_side_by_side(std::move(lines), keys, out);
  } else {
    sort_one_by_one(lines, keys, out);
  }
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::SortKernels evox_ops::SortKernels::kCpu{cpu::lexsort, cpu::rank, cpu::quantile};
