// Windows along one dim: from dense states of shape [outer, size, inner] to [outer, out_size,
// inner].
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/window/form.h"
#include "cpu/base/runtime.h"
#include "cpu/window/passes/loops.h"

namespace evox_ops::cpu {

// How a reducer's states lie in memory, and combine.
struct StateFormat {
  int64_t element_size;
  int fields;
  bool is_idempotent;

  int64_t bytes(int64_t count) const {
    return count * element_size * fields;
  }
  // Up to this many taps, folding each window by itself beats sharing partial results.
  int64_t direct_taps() const {
    return fields == 1 ? 7 : 4;
  }
  // Whether rows of this many states are too short to fill vectors.
  bool is_narrow(int64_t inner) const {
    return inner * element_size < 64;
  }
};

// Windows that may overlap grow by this factor at each step, until a few of them cover the whole.
inline constexpr int64_t kRadix = 4;

inline bool few_cover(Taps window, int64_t covered) {
  return covered * (kRadix + 2) >= window.count;
}

// The taps that make the whole window from ones of `covered` places.
inline Taps covering_taps(Taps window, int64_t covered) {
  const int64_t taps = ceil_div(window.count, covered);
  return {taps, covered * window.step, (taps * covered - window.count) * window.step};
}

// The most scratch memory that it takes to run a pass with vectors along its dim. 0 if they would
// run across it anyway.
int64_t sliding_bytes(StateFormat format, const WindowPass& pass);

// Holds one thread's scratch memory.
class PassRunner {
 public:
  // A pass whose sliding_bytes exceed the limit takes a slower way, which needs no scratch.
  PassRunner(StateFormat format, Sweep scalar_sweep, int64_t max_sliding_bytes);

  // Returns whether it has taken in `init` too, as Taps does. That may be null.
  bool run(const PassLoops& loops,
           States target,
           ConstStates source,
           const WindowPass& pass,
           const std::byte* init = nullptr);

  // Memory that is needed soon, in that order. Passes within the cache fetch it while they compute,
  // since otherwise the processor would only wait for memory and compute by turns.
  void expect(std::span<const std::byte> first, std::span<const std::byte> second) {
    upcoming_ = {first, second};
  }

  // Room for `count` states in `scratch`.
  States reserve(Scratch& scratch, int64_t count) const;

 private:
  template <class Byte>
  BasicStates<Byte> at(BasicStates<Byte> states, int64_t offset) const {
    return states.plus_bytes(offset * format_.element_size);
  }

  Sweep sweep_for(int64_t width) const {
    return width * format_.element_size < loops_.vector_bytes ? scalar_sweep_ : loops_.sweep;
  }

  bool has_few_taps(const WindowPass& pass) const;
  void run_across(States target, ConstStates source, const WindowPass& pass, const std::byte* init);
  template <class Fold>
  void fold_line(TargetRows target,
                 SourceRows source,
                 int64_t width,
                 const WindowLine& line,
                 const Fold& fold) const;
  void run_directly(States target,
                    ConstStates source,
                    const WindowPass& pass,
                    const std::byte* init);
  void run_along(States target, ConstStates source, const WindowPass& pass);
  void run_tile(TargetRows target, SourceRows source, const WindowPass& tile);
  void slide(States target, ConstStates source, int64_t count, Taps window, size_t level);
  void slide_with_overlap(
      States target, ConstStates source, int64_t count, Taps window, size_t level);
  void fold_rows(TargetRows target, SourceRows source, Extent extent, Taps taps);
  void fold_run(States target, ConstStates source, int64_t count, Taps taps);
  void slide_by_sweep(States target, ConstStates source, int64_t count, Taps window) const;
  void copy_places(TargetRows target,
                   int64_t to_step,
                   SourceRows source,
                   int64_t from_step,
                   Extent extent,
                   int64_t inner) const;
  void copy(States target, Steps to, ConstStates source, Steps from, Extent extent) const;

  PassLoops loops_{};
  StateFormat format_;
  Sweep scalar_sweep_;
  int64_t max_sliding_bytes_;
  CopyLoop copy_;
  std::array<std::span<const std::byte>, 2> upcoming_;
  Scratch padded_;
  Scratch dense_;
  Scratch overlapping_;
  // Each level of `slide` at least doubles its step, until that is a vector.
  std::array<Scratch, 7> levels_;
};

}  // namespace evox_ops::cpu
