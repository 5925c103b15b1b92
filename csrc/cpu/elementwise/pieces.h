// A map over a matrix whose operands need no Tiling, which would cost a small call more than
// the work does. Each has the output's dtype, and is dense like it or repeats one row or element.
// The output is cut into pieces of whole rows, which are the rows of the inner loop.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/elementwise/kernels.h"
#include "cpu/base/runtime.h"
#include "cpu/base/staging.h"
#include "cpu/elementwise/loops.h"

namespace evox_ops::cpu {

class Pieces {
 public:
  // NOLINTNEXTLINE(*-member-init): clearing `repeated_` would cost as much as a small call
  Pieces(const Dims& sizes, Inputs operands, const Output& out)
      : out_(out.data), width_(size_of(out.dtype)), count_(sizes[0] * sizes[1]) {
    const auto is_row = [](const Input& input) {
      return input.strides[0] == 0 && input.strides[1] != 0;
    };
    const bool repeats = std::any_of(operands.begin(), operands.end(), is_row);
    const int64_t row_bytes = sizes[1] * width_;
    length_ =
        std::clamp<int64_t>((repeats ? 1 : 8) * kStagedBytes / row_bytes, 1, sizes[0]) * sizes[1];
    for (size_t i = 0; i < operands.size(); ++i) {
      const Input& input = operands[i];
      const bool is_whole = input.strides[0] != 0;
      sources_[i] = {input.address(), {is_whole ? length_ : 0, is_whole || is_row(input) ? 1 : 0}};
      if (is_row(input) && sizes[1] < length_) {
        memcpy(repeated_[i].data(), input.address(), row_bytes);
        repeat(repeated_[i].data(), row_bytes, length_ * width_);
        sources_[i].data = repeated_[i].data();
      }
    }
  }

  void run(MapLoop loop) const {
    // Few enough to be in the cache still, if the loop has to go over them again.
    const int64_t per_call = ceil_div(8 * kStagedBytes, length_ * width_);
    const auto run_range = [&](int64_t begin, int64_t end) {
      while (begin < end) {
        std::array operands = sources_;
        for (Rows& source : operands) {
          source.data += begin * source.steps.row * width_;
        }
        const int64_t left = count_ - begin * length_;
        const Extent extent{std::clamp<int64_t>(left / length_, 1, std::min(per_call, end - begin)),
                            std::min(length_, left)};
        loop(out_ + begin * length_ * width_, operands.data(), extent);
        begin += extent.rows;
      }
    };
    const int64_t pieces = ceil_div(count_, length_);
    count_ <= kGrainElements ? run_range(0, pieces)
                             : parallel_for(pieces, ceil_div(kGrainElements, length_), run_range);
  }

 private:
  std::byte* out_;
  int64_t width_;
  int64_t count_;
  int64_t length_;
  std::array<Rows, kMaxMapOperands> sources_{};
  alignas(64) std::array<std::array<std::byte, kStagedBytes>, kMaxMapOperands> repeated_;
};

}  // namespace evox_ops::cpu
