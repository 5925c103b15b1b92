// `max` and `min` of every window along long rows, and perhaps down them too. A row of outputs is
// finished while it is in the first cache, and what comes next is fetched meanwhile.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/window/kernels.h"
#include "cpu/base/runtime.h"
#include "cpu/window/morphology/loops.h"
#include "cpu/window/passes/pass.h"

namespace evox_ops::cpu {

// Holds one thread's scratch memory.
class Morphology {
 public:
  // Shorter rows do not repay their calls, and the passes slide over several as one.
  static constexpr int64_t kMinRowBytes = 512;
  // Neighbouring pieces of a row share a window, so a wider one is better swept.
  static constexpr int64_t kMaxWindowBytes = 2048;

  Morphology(const WindowCall& call, const WindowLoops& loops, StateFormat format);

  // Returns false if it leaves the tile undone, since it is too short or has a NaN.
  bool fold(std::byte* target, const std::byte* source, const WindowForm& tile);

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

  void cut(const WindowAxis& across);
  bool fold_directly(const Image& image, const WindowLine& down);
  bool fold_by_scans(const Image& image, const WindowLine& down);
  bool fold_row(std::byte* target, const SmearRows& rows, const std::byte* upcoming);

  const WindowLoops* loops_;
  StateFormat format_;
  const std::byte* input_end_;
  const std::byte* output_end_;
  int64_t inner_;  // states per place along a row
  int64_t width_;
  int64_t reach_ = 1;
  SmearLoop combine_;
  SmearLoop smear_;
  std::vector<Taps> steps_;  // from windows of `reach_` places to whole ones
  std::vector<Piece> pieces_;
  std::array<Scratch, 2> lines_;
  Scratch suffixes_;
};

}  // namespace evox_ops::cpu
