#include "cpu/random/loops.h"

#include "cpu/base/intrinsics.h"

namespace evox_ops::cpu {
namespace {

// Each round waits for the last, so this many vectors of blocks take their rounds in turn.
constexpr int kChains = 4;
constexpr int64_t kBlocks = int64_t{kChains} * kLanes<uint64_t>;

template <int kRounds>
void generate(uint64_t* bits, uint64_t seed, uint32_t stream, int64_t first, int64_t count) {
  using V = Vector<uint64_t>;
  int64_t i = 0;
  const auto single = [&] {
    const auto block =
        philox<uint64_t, kRounds>(seed, static_cast<uint64_t>(first + i) / 2, stream);
    bits[i] = (first + i) % 2 == 0 ? block.first : block.second;
  };
  if (first % 2 != 0) {
    single();
    ++i;
  }
  for (; i + 2 * kBlocks <= count; i += 2 * kBlocks) {
    PhiloxWords<V> chains[kChains];
#pragma GCC unroll 4
    for (int64_t chain = 0; chain < kChains; ++chain) {
      const auto block = static_cast<uint64_t>((first + i) / 2 + chain * kLanes<uint64_t>);
      chains[chain] = PhiloxWords<V>::start(iota<V>() + block, stream);
    }
#pragma GCC unroll 10
    for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 4
      for (PhiloxWords<V>& words : chains) {
        words.mix(seed, round, MultiplyLowHalvesOfLanes{});
      }
    }
    uint64_t halves[2][kBlocks];
#pragma GCC unroll 4
    for (int64_t chain = 0; chain < kChains; ++chain) {
      store(&halves[0][chain * kLanes<uint64_t>], chains[chain].block().first);
      store(&halves[1][chain * kLanes<uint64_t>], chains[chain].block().second);
    }
    for (int64_t block = 0; block < kBlocks; ++block) {
      bits[i + 2 * block] = halves[0][block];
      bits[i + 2 * block + 1] = halves[1][block];
    }
  }
  for (; i < count; ++i) {
    single();
  }
}

Ranges classify(const int64_t* low, const int64_t* high, Bounds limits, int64_t count) {
  uint64_t invalid = 0;
  uint64_t range_bits = 0;
  for (int64_t i = 0; i < count; ++i) {
    invalid |= static_cast<uint64_t>(!are_valid_bounds({low[i], high[i]}, limits));
    range_bits |= static_cast<uint64_t>(high[i]) - static_cast<uint64_t>(low[i]);
  }
  if (invalid != 0) {
    return Ranges::kSomeInvalid;
  }
  return is_wide_range(range_bits) ? Ranges::kSomeWide : Ranges::kNarrow;
}

void scale_narrow(
    uint64_t* out, const uint64_t* bits, const int64_t* low, const int64_t* high, int64_t count) {
  for_lanes<uint64_t>(count, [=]<class V>(int64_t i) {
    const V base = load<V>(low + i);
    store(out + i, base + scale_to_narrow_range(load<V>(bits + i), load<V>(high + i) - base,
                                                MultiplyLowHalvesOfLanes{}));
  });
}

}  // namespace

template <Isa>
RandomLoops random_loops() {
  return {2 * kBlocks, generate<kPhiloxRounds>, generate<kQuickPhiloxRounds>, classify,
          scale_narrow};
}

template RandomLoops random_loops<kIsa>();

}  // namespace evox_ops::cpu
