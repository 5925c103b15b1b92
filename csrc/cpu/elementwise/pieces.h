// A selection on a matrix whose operands need no Tiling, which would cost a small call more than
// the work does. Each has the output's dtype, and is dense like it or repeats one row or element.
// The output is cut into pieces of whole rows, and each piece is one call of the inner loop.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/elementwise/kernels.h"
#include "cpu/base/runtime.h"
#include "cpu/base/staging.h"
#include "cpu/elementwise/loops.h"

namespace evox_ops::cpu {

class Pieces {
 public:
  static bool suits(const Dims& sizes, const std::vector<Input>& operands, const Output& out) {
    if (sizes.size() != 2 || out.strides[0] != sizes[1] || out.strides[1] != 1) {
      return false;
    }
    const bool has_short_rows = sizes[1] * size_of(out.dtype) <= kStagedBytes;
    return sizes[1] <= kGrainElements &&
           std::all_of(operands.begin(), operands.end(), [&](const Input& input) {
             const Steps steps{input.strides[0], input.strides[1]};
             return !needs_conversion(input.dtype, out.dtype) &&
                    (steps.row == 0 ? steps.column == 1 || (steps.column == 0 && has_short_rows)
                                    : is_dense(steps, {sizes[0], sizes[1]}));
           });
  }

  // NOLINTNEXTLINE(*-member-init): clearing `repeated_` would cost as much as a small call
  Pieces(const Dims& sizes, const std::vector<Input>& operands, const Output& out)
      : out_(out.data), width_(size_of(out.dtype)), count_(sizes[0] * sizes[1]) {
    const bool repeats = std::any_of(operands.begin(), operands.end(),
                                     [](const Input& input) { return input.strides[0] == 0; });
    const int64_t row_bytes = sizes[1] * width_;
    length_ =
        std::clamp<int64_t>((repeats ? 1 : 8) * kStagedBytes / row_bytes, 1, sizes[0]) * sizes[1];
    for (size_t i = 0; i < operands.size(); ++i) {
      const Input& input = operands[i];
      sources_[i] = {input.address(), input.strides[0] == 0 ? 0 : width_};
      const int64_t period = input.strides[1] == 0 ? 1 : sizes[1];
      if (input.strides[0] == 0 && period < length_) {
        memcpy(repeated_[i].data(), input.address(), period * width_);
        repeat(repeated_[i].data(), period * width_, length_ * width_);
        sources_[i].data = repeated_[i].data();
      }
    }
    sources_.back() = sources_[operands.size() - 1];
  }

  void run(SelectLoop loop) const {
    const auto run_range = [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * length_; begin++ < end; first += length_) {
        const auto at = [&](size_t i) { return sources_[i].data + first * sources_[i].step; };
        loop(out_ + first * width_, at(0), at(1), at(2), std::min(length_, count_ - first));
      }
    };
    const int64_t pieces = ceil_div(count_, length_);
    count_ <= kGrainElements ? run_range(0, pieces)
                             : parallel_for(pieces, ceil_div(kGrainElements, length_), run_range);
  }

 private:
  struct Source {
    const std::byte* data;
    int64_t step;  // in bytes, for each element before the piece
  };

  std::byte* out_;
  int64_t width_;
  int64_t count_;
  int64_t length_;
  std::array<Source, 3> sources_;
  alignas(64) std::array<std::array<std::byte, kStagedBytes>, 3> repeated_;
};

}  // namespace evox_ops::cpu
