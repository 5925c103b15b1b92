// `switch` among many values. Each chosen element is copied from where it lies, at a cost that does
// not grow with the values.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/operands.h"
#include "cpu/base/tiling.h"

namespace evox_ops::cpu {

class Fetcher {
 public:
  // The values are the tiling's first inputs.
  Fetcher(const Tiling& tiling, Inputs values) : tiling_(&tiling), values_(values) {
    sources_.reserve(values.size());
    for (const Input& value : values) {
      sources_.push_back({value.address(), tiling.steps(sources_.size() + 1)});
    }
  }

  template <class T>
  void fetch(const Tile& tile, const int32_t* choices, T* out) {
    if (tile.plane != plane_) {
      enter_plane(tile, choices);
    }
    const auto copy = [&, tile](const auto& column_offset) {
      for (int64_t row = tile.row; row < tile.row + tile.extent.rows; ++row) {
        for (int64_t column = tile.column; column < tile.column + tile.extent.columns; ++column) {
          const int32_t choice = *choices++;
          const auto& [plane, steps] = sources_[choice];
          const int64_t offset = row * steps.row + column_offset(choice, steps, column);
          *out++ = convert<T>(reinterpret_cast<const T*>(plane)[offset]);
        }
      }
    };
    if (tiling_->is_folded()) {
      copy([&](size_t value, Steps, int64_t column) {
        return tiling_->column_offsets(value + 1)[column];
      });
    } else {
      copy([](size_t, Steps steps, int64_t column) { return column * steps.column; });
    }
  }

 private:
  struct Source {
    const std::byte* plane;
    Steps steps;
  };

  static constexpr int64_t kNoPlane = -1;

  // Moves all the sources, or if they outnumber the tile's elements, only those that it chooses.
  void enter_plane(const Tile& tile, const int32_t* choices) {
    const auto move = [&](size_t value) {
      const Input& input = values_[value];
      sources_[value].plane =
          input.address() + tiling_->plane_offset(tile.plane, value + 1) * size_of(input.dtype);
    };
    if (std::ssize(sources_) > tile.size()) {
      std::for_each(choices, choices + tile.size(), move);
      plane_ = kNoPlane;
    } else {
      for (size_t value = 0; value < sources_.size(); ++value) {
        move(value);
      }
      plane_ = tile.plane;
    }
  }

  const Tiling* tiling_;
  Inputs values_;
  std::vector<Source> sources_;
  int64_t plane_ = 0;  // that of every source
};

}  // namespace evox_ops::cpu
