// `max` and `min` of every window along long rows, and perhaps down them too. A row of outputs is
// finished while it is in the first cache, and what comes next is fetched meanwhile.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "cpu/base/runtime.h"
#include "cpu/window/morphology/loops.h"
#include "cpu/window/passes/plan.h"

namespace evox_ops::cpu {

// Holds one thread's scratch memory.
class Morphology {
 public:
  // Empty for a call that suits the passes better.
  static std::optional<Morphology> of(const WindowCall& call, const WindowPlan& plan);

  // Folds a tile of `items`, whose first axis is `banded`. Returns false if the tile is left to the
  // passes, since it is too short or has a NaN. `suffixes` is any scratch.
  bool fold(std::byte* target,
            const std::byte* source,
            int64_t items,
            const WindowAxis& banded,
            Scratch& suffixes);

 private:
  // Dense rows, with pitches in bytes.
  struct Image {
    std::byte* target;
    const std::byte* source;
    int64_t target_pitch;
    int64_t source_pitch;

    std::byte* output(int64_t number) const {
      return target + number * target_pitch;
    }
    const std::byte* row(int64_t number) const {
      return source + number * source_pitch;
    }
  };

  // A part of each row. It counts states.
  struct Piece {
    SmearLine line;
    int64_t first_output;
    int64_t outputs;
  };

  Morphology(const WindowCall& call, const WindowPlan& plan, size_t across_dim, int64_t inner);

  void cut(const WindowAxis& across);
  bool fold_directly(const Image& image, const WindowLine& down);
  bool fold_by_scans(const Image& image, const WindowLine& down, Scratch& suffixes);
  bool fold_row(std::byte* target, const SmearRows& rows, const std::byte* upcoming);

  const WindowPlan* plan_;
  const std::byte* input_end_;
  const std::byte* output_end_;
  bool is_series_;  // whether the rows are the items, or parts of them
  int64_t inner_;   // states per place along a row
  int64_t width_;
  int64_t reach_ = 1;
  SmearLoop combine_;
  SmearLoop smear_;
  std::vector<Taps> steps_;  // from windows of `reach_` places to whole ones
  std::vector<Piece> pieces_;
  std::array<Scratch, 2> lines_;
};

}  // namespace evox_ops::cpu
