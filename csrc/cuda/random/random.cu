// randint. A thread turns one Philox block into two elements. The seeds stay on the device.

#include "core/random/kernels.h"
#include "cuda/base/operands.h"

namespace evox_ops::cuda {
namespace {

struct Draw {
  const uint64_t* seeds;
  int64_t draw_size;
  Divisor blocks_per_draw;
  Bounds limits;
  std::byte* out;
  DType dtype;
  Operands<2> bounds{};

  EVOX_INLINE void operator()(int64_t index) const {
    const auto [draw, block] = blocks_per_draw.divide(index);
    const uint64_t seed = seeds[draw];
    const auto bits = philox<uint64_t>(seed, block, 0);
    EVOX_NO_UNROLL
    for (int half = 0; half < 2 && 2 * block + half < draw_size; ++half) {
      const int64_t element = draw * draw_size + 2 * block + half;
      const int64_t low = bound(0, element);
      const int64_t high = bound(1, element);
      if (!are_valid_bounds({low, high}, limits)) {
        device_assert_failed(
            "evox_ops.randint: expected low <= high, and low and high - 1 to fit the dtype");
      }
      const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
      const uint64_t fraction = half == 0 ? bits.first : bits.second;
      uint64_t step = scale_to_narrow_range(fraction, range);
      if (is_wide_range(range)) {
        const auto more = philox<uint64_t>(seed, block, 1);
        step = scale_to_wide_range(fraction, half == 0 ? more.first : more.second, range);
      }
      put(out, dtype, element, static_cast<uint64_t>(low) + step);
    }
  }

  // A bound's dtype is an integer one.
  EVOX_INLINE int64_t bound(int which, int64_t element) const {
    return bounds.map(which, element, [](auto x) { return convert<int64_t>(x); })[0];
  }
};

std::optional<Bounds> randint(const RandomCall& call) {
  const int64_t blocks_per_draw = ceil_div(call.draw_size, 2);
  Draw kernel{call.seeds,  call.draw_size, Divisor(blocks_per_draw),
              call.limits, call.out.data,  call.out.dtype};
  kernel.bounds.add(call.low, call.sizes, call.out.strides);
  kernel.bounds.add(call.high, call.sizes, call.out.strides);
  launch(element_count(call.sizes) / call.draw_size * blocks_per_draw, kernel);
  return std::nullopt;
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::RandomKernels evox_ops::RandomKernels::EVOX_CUDA_TABLE{cuda::randint};
