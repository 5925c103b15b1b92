// The quantile of one long row, with no scratch for its elements. Each pass counts the values of
// four bits among the elements that agree with the target so far, and so fixes four more of its
// key. For a pick, further passes do the same with the position.

#include "cuda/sort/selection.h"

#include "core/sort/ties.h"
#include "cuda/block/reduce.h"

namespace evox_ops::cuda {
namespace {

constexpr int kDigitBits = 4;
constexpr int kDigits = 1 << kDigitBits;
// Enough to fill a device, and few enough for one block to total.
constexpr int64_t kMaxChunks = 512;
// Fewer would not repay a block's reduction.
constexpr int64_t kMinThreadElements = 32;
// The elements at the lower place and at the upper.
constexpr int kTargets = 2;

struct Target {
  int64_t numbers;
  int64_t place;  // among the elements that agree with it so far
  uint64_t key;
  uint64_t position;
};

struct Pass {
  enum class Of : uint8_t { kNumbers, kKey, kPosition } of;
  int shift;
};

template <class Count>
struct DigitCounts {
  Count of_digit[kDigits];

  // The whole block calls it.
  EVOX_INLINE DigitCounts total(Block block, WarpSpace<DigitCounts>& space) const {
    const auto add = [](DigitCounts a, const DigitCounts& b) {
      EVOX_UNROLL
      for (int digit = 0; digit < kDigits; ++digit) {
        a.of_digit[digit] += b.of_digit[digit];
      }
      return a;
    };
    return reduce_block(block, *this, DigitCounts{}, add, space);
  }
};

// A block takes a chunk of the row for one target.
struct CountDigits {
  using Shared = WarpSpace<DigitCounts<uint32_t>>;
  static constexpr int kThreads = kBlockSize;

  LongRow row;
  Pass pass;
  int64_t chunks;
  const Target* targets;
  DigitCounts<uint32_t>* counts;

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const Target target =
        pass.of == Pass::Of::kNumbers ? Target{} : targets[block.index % kTargets];
    DigitCounts<uint32_t> own{};
    EVOX_NO_UNROLL
    for (int64_t position = block.index / kTargets * kBlockSize + block.thread;
         position < row.length; position += chunks * kBlockSize) {
      if (const uint64_t found = digit_of(position, target); found < kDigits) {
        EVOX_UNROLL
        for (uint32_t digit = 0; digit < kDigits; ++digit) {
          own.of_digit[digit] += static_cast<uint32_t>(found) == digit;
        }
      }
    }
    own = own.total(block, shared);
    if (block.thread == 0) {
      counts[block.index] = own;
    }
  }

  // It is too large for a digit if the element disagrees with the target, whose open bits are 0.
  EVOX_INLINE uint64_t digit_of(int64_t position, const Target& target) const {
    return visit_stored(row.dtype, [&]<class T>() -> uint64_t {
      const T element = reinterpret_cast<const T*>(row.data)[position * row.step];
      const uint64_t difference = sort_key(element) ^ target.key;
      return pass.of == Pass::Of::kNumbers ? is_nan(element)
             : pass.of == Pass::Of::kKey   ? difference >> pass.shift
             : difference == 0             ? (position ^ target.position) >> pass.shift
                                           : kDigits;
    });
  }
};

// A block takes a target.
struct ChooseDigit {
  using Shared = WarpSpace<DigitCounts<int64_t>>;
  static constexpr int kThreads = kBlockSize;

  Quantile quantile;
  Pass pass;
  int64_t chunks;
  const DigitCounts<uint32_t>* counts;
  Target* targets;

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    DigitCounts<int64_t> all{};
    EVOX_NO_UNROLL
    for (int64_t chunk = block.thread; chunk < chunks; chunk += kBlockSize) {
      EVOX_UNROLL
      for (int digit = 0; digit < kDigits; ++digit) {
        all.of_digit[digit] += counts[chunk * kTargets + block.index].of_digit[digit];
      }
    }
    all = all.total(block, shared);
    if (block.thread != 0) {
      return;
    }
    Target& target = targets[block.index];
    if (pass.of == Pass::Of::kNumbers) {
      const QuantilePlace place = quantile.place(all.of_digit[0]);
      target = {all.of_digit[0], block.index == 0 ? place.lower : place.upper(), 0, 0};
      return;
    }
    int64_t left = target.place;
    uint64_t chosen = 0;
    EVOX_UNROLL
    for (const int64_t count : all.of_digit) {
      left -= count;
      target.place = left >= 0 ? left : target.place;
      chosen += left >= 0;
    }
    (pass.of == Pass::Of::kKey ? target.key : target.position) |= chosen << pass.shift;
  }
};

struct WriteSelected {
  LongRow row;
  QuantileResults results;
  int64_t origin;
  int64_t output;
  const Target* targets;

  EVOX_INLINE void operator()(int64_t /*index*/) const {
    const auto element_of = [&](const Target& target) {
      const double number = visit_stored(row.dtype, [&]<class T>() {
        return convert<double>(of_sort_key<T>(static_cast<SortKey<T>>(target.key)));
      });
      return QuantileResults::Element{number,
                                      origin + static_cast<int64_t>(target.position) * row.step};
    };
    results.put(output, targets[0].numbers, element_of(targets[0]), element_of(targets[1]));
  }
};

}  // namespace

void select_quantile(const QuantileCall& call, int64_t origin, int64_t output) {
  const LongRow row(call.sizes, call.dim, call.input, origin);
  const int64_t chunks = smaller(ceil_div(row.length, kBlockSize * kMinThreadElements), kMaxChunks);
  const Scratch<DigitCounts<uint32_t>> counts(chunks * kTargets);
  const Scratch<Target> targets(kTargets);
  const auto run_passes = [&](Pass::Of of, int bits) {
    for (int shift = (bits - 1) / kDigitBits * kDigitBits; shift >= 0; shift -= kDigitBits) {
      launch_blocks(chunks * kTargets,
                    CountDigits{row, {of, shift}, chunks, targets.data(), counts.data()});
      launch_blocks(kTargets,
                    ChooseDigit{call.quantile, {of, shift}, chunks, counts.data(), targets.data()});
    }
  };
  run_passes(Pass::Of::kNumbers, 1);
  run_passes(Pass::Of::kKey, key_bits(row.dtype));
  if (call.picks.are_wanted()) {
    run_passes(Pass::Of::kPosition, bits_to_number(row.length));
  }
  launch(1, WriteSelected{row, QuantileResults(call), origin, output, targets.data()});
}

}  // namespace evox_ops::cuda
