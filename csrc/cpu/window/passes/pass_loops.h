// A reducer's PassLoops. Each file that includes this has a copy of its own, for its instruction
// set.
#pragma once

#include "cpu/base/merge.h"
#include "cpu/base/vector.h"
#include "cpu/window/passes/loops.h"
#include "cpu/window/passes/sweep.h"

namespace evox_ops::cpu {
namespace {  // NOLINT(*-namespaces): see above

// The last strip overlaps its neighbour, and writes the same results again.
template <class S, class T>
void fold_strips(TargetRows target, SourceRows source, Extent extent, Taps taps) {
  constexpr int64_t kBytes = sizeof(T);
  const int64_t last_tap = (taps.count - 1) * taps.step - taps.overlap;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const States to = target.first.plus_bytes(row * target.pitch * kBytes);
    const ConstStates from = source.first.plus_bytes(row * source.pitch * kBytes);
    const std::byte* upcoming = taps.upcoming != nullptr ? taps.upcoming : to.value;
    const int64_t ahead = taps.upcoming != nullptr ? row * extent.columns : 0;
    for (int64_t next = 0; next < extent.columns; next += S::kWidth) {
      const int64_t column = smaller(next, extent.columns - S::kWidth);
      for (int64_t byte = 0; S::kWidth > 1 && byte < S::kWidth * kBytes; byte += kCacheLineBytes) {
        prefetch<Cache::kSecond>(upcoming, (ahead + column) * kBytes + byte);
      }
      S strip = taps.count > 0 ? S::at(from, column + last_tap) : S::identity();
      for (int64_t tap = 1, offset = column; tap < taps.count; ++tap, offset += taps.step) {
        keep_loop_scalar();
        strip.absorb(S::at(from, offset));
      }
      if (kIsFloat<T> && sizeof(S) == S::kWidth * kBytes && taps.init != nullptr) {
        strip.absorb(S::of(load<T>(taps.init)));
      }
      strip.write(to, column);
    }
  }
}

template <class R, class T>
[[gnu::noinline]] void fold(TargetRows target, SourceRows source, Extent extent, Taps taps) {
  using Single = Strip<R, Vector<T>, 1>;
  using Wide = Strip<R, Vector<T>, kIsTuned ? 4 / reducers::kFieldCount<R> : 1>;
  const auto loop = extent.columns >= Wide::kWidth     ? fold_strips<Wide, T>
                    : extent.columns >= Single::kWidth ? fold_strips<Single, T>
                                                       : fold_strips<Strip<R, T, 1>, T>;
  loop(target, source, extent, taps);
}

// For rows of at least a vector.
template <class R, class T>
[[gnu::noinline]] void sweep(TargetRows target,
                             SourceRows source,
                             int64_t width,
                             const WindowLine& line) {
  // Only the commonest cases are worth the compile time of more loops.
  constexpr bool kIsUsualFold = R::kSums || R::kAlgebra == Algebra::kSelection;
  constexpr bool kIsCommon =
      kIsTuned &&
      (kHasFloatLanes<T> || std::is_same_v<T, uint8_t> || (sizeof(T) >= 4 && kIsUsualFold)) &&
      reducers::kFieldCount<R> == 1;
  if constexpr (kIsCommon) {
    if (width >= 8 * kLanes<T>) {
      sweep_by<R, Vector<T>, 8, true>(target, source, width, line);
      return;
    }
  }
  sweep_by<R, Vector<T>, 1, kIsCommon || (kIsTuned && R::kIndexed)>(target, source, width, line);
}

template <class R, class T>
constexpr PassLoops kPassLoops{kVectorBytes, fold<R, T>, sweep<R, T>, merge<R, T>};

}  // namespace
}  // namespace evox_ops::cpu
