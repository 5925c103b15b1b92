#include "cpu/random/loops.h"

#include <array>
#include <limits>
#include <mutex>

#include "core/random/kernels.h"
#include "cpu/base/tiling.h"

namespace evox_ops::cpu {
namespace {

// Draws the tiles of one thread.
class Drawer {
 public:
  Drawer(const RandomCall& call, const Tiling& tiling)
      : call_(&call),
        tiling_(&tiling),
        loops_(EVOX_LOOP(random_loops)()),
        low_(tiling, 1, call.low, DType::kInt64),
        high_(tiling, 2, call.high, DType::kInt64),
        writer_(DType::kInt64, call.out.dtype) {}

  // Returns the tile's first pair of invalid bounds, if it has one.
  std::optional<Bounds> draw(const Tile& tile) {
    const int64_t count = tile.size();
    const auto* low = reinterpret_cast<const int64_t*>(low_.read(tile));
    const auto* high = reinterpret_cast<const int64_t*>(high_.read(tile));
    const Ranges ranges = classify(tile, low, high);
    for (int64_t i = 0; ranges == Ranges::kSomeInvalid && i < count; ++i) {
      if (!are_valid_bounds({low[i], high[i]}, call_->limits)) {
        return Bounds{low[i], high[i]};
      }
    }

    const int64_t first = tiling_->offset(tile, 0);
    std::byte* target = call_->out.data + first * size_of(call_->out.dtype);
    const bool in_place = call_->out.dtype == DType::kInt64;
    auto* draws = in_place ? reinterpret_cast<uint64_t*>(target) : draws_.reserve<uint64_t>(count);
    generate(draws, 0, first, count);
    if (ranges == Ranges::kNarrow) {
      loops_.scale_narrow(draws, draws, low, high, count);
    } else {
      auto* more_bits = more_bits_.reserve<uint64_t>(count);
      generate(more_bits, 1, first, count);
      for (int64_t i = 0; i < count; ++i) {
        const auto base = static_cast<uint64_t>(low[i]);
        const uint64_t range = static_cast<uint64_t>(high[i]) - base;
        draws[i] =
            base + scale_to_wide_range(draws[i], is_wide_range(range) ? more_bits[i] : 0, range);
      }
    }
    if (!in_place) {
      writer_.write(target, 1, draws_.data(), count);
    }
    return std::nullopt;
  }

 private:
  // Broadcast bounds repeat from tile to tile, and are classified once.
  Ranges classify(const Tile& tile, const int64_t* low, const int64_t* high) {
    const std::array place{tiling_->offset(tile, 1), tiling_->offset(tile, 2), tile.size()};
    if (place != classified_place_) {
      classified_place_ = place;
      ranges_ = loops_.classify(low, high, call_->limits, tile.size());
    }
    return ranges_;
  }

  // `first` counts over the whole output, which may hold several draws.
  void generate(uint64_t* bits, uint32_t stream, int64_t first, int64_t count) const {
    for (int64_t done = 0; done < count;) {
      const int64_t position = (first + done) % call_->draw_size;
      const int64_t run = smaller(count - done, call_->draw_size - position);
      const uint64_t seed = call_->seeds[(first + done) / call_->draw_size];
      loops_.generate(bits + done, seed, stream, position, run);
      done += run;
    }
  }

  const RandomCall* call_;
  const Tiling* tiling_;
  RandomLoops loops_;
  TileReader low_;
  TileReader high_;
  RunWriter writer_;
  Scratch draws_;
  Scratch more_bits_;
  std::array<int64_t, 3> classified_place_{};
  Ranges ranges_{};
};

std::optional<Bounds> randint(const RandomCall& call) {
  const Tiling tiling(call.sizes, call.out, {&call.low, &call.high});
  std::mutex mutex;
  std::optional<Bounds> first_invalid;
  int64_t first_invalid_offset = std::numeric_limits<int64_t>::max();
  tiling.run([&] {
    return [&, drawer = Drawer(call, tiling)](const Tile& tile) mutable {
      if (const auto invalid = drawer.draw(tile)) {
        const std::scoped_lock lock(mutex);
        if (tiling.offset(tile, 0) < first_invalid_offset) {
          first_invalid_offset = tiling.offset(tile, 0);
          first_invalid = invalid;
        }
      }
    };
  });
  return first_invalid;
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::RandomKernels evox_ops::RandomKernels::kCpu{cpu::randint};
