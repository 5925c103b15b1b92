// Takes lines through the inner loop side by side, whatever their dtype and wherever they lie.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/base/runtime.h"
#include "cpu/ewm/loops.h"

namespace evox_ops::cpu {

// Each column is a line, or a chunk of one.
struct Strip {
  int64_t offset;
  Steps steps;
  Extent extent;
};

// A tile of about this many elements stays in the L1 cache while it is transposed and scanned.
inline constexpr int64_t kScanTileElements = 4096;

// One thread's.
class Walker {
 public:
  explicit Walker(const EwmCall& call) : call_(call) {}

  // Makes the strip the current one, with each column at the start of a line.
  void begin(const Strip& strip, int fields);
  void walk(bool writes);

  template <class State>
  State state(int64_t column) const {
    return load_fields<State, double>(states_.data() + column, pitch_);
  }
  template <class State>
  void set_state(int64_t column, const State& state) {
    store_fields<double>(states_.data() + column, pitch_, state);
  }

  // Whether the column held a number that makes its results unreliable.
  bool met_extreme(int64_t column) const {
    return marks_.data()[column] != 0;
  }

 private:
  // Room for float64s. It starts as zeros, since padding is read too.
  class Buffer {
   public:
    std::byte* reserve(int64_t count);
    double* data() const {
      return memory_.data<double>();
    }

   private:
    Scratch memory_;
    int64_t count_ = 0;
  };

  int input_count() const {
    return call_.inputs[2] != nullptr ? 3 : (call_.inputs[1] != nullptr ? 2 : 1);
  }
  void walk_staged(ScanTile tile, bool writes);
  void scan(ScanTile tile, int64_t pitch, int64_t rows) const;
  const std::byte* stage(int input, const Strip& part);
  void unstage(const Strip& part);

  const EwmCall& call_;
  Strip strip_{};
  int64_t pitch_ = 0;
  Buffer states_;
  Buffer marks_;
  Buffer inputs_[kMostScanInputs];
  Buffer results_;
  Buffer unconverted_;
};

}  // namespace evox_ops::cpu
