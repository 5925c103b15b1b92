// clamp, maximum and minimum.

#include <algorithm>

#include "cuda/elementwise/map.h"
#include "cuda/elementwise/picks.h"

namespace evox_ops::cuda {
namespace {

template <class T>
struct Select {
  using Element = T;
  using Lane = LaneOf<T>;
  static constexpr int kOperands = 3;
  static constexpr int kOutputs = 1;

  Selection selection;

  template <class Read, class Write>
  EVOX_INLINE void operator()(const Read& read, const Write& write) const {
    const auto values = pick_lanes<T>(selection, read).values;
    write(0, make_words<Lane, decltype(values)::kSize>([&](int lane) { return values[lane]; }));
  }
};

void select(Selection selection, const Dims& sizes, Inputs operands, const Output& out) {
  const bool converts = std::any_of(operands.begin(), operands.end(),
                                    [&](const Input& input) { return input.dtype != out.dtype; });
  visit_dtype(out.dtype, [&]<class T>() {
    if (converts) {
      map_by_nests<true>(Select<T>{selection}, sizes, operands, {&out, 1});
    } else {
      map(Select<T>{selection}, sizes, operands, {&out, 1});
    }
  });
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::ElementwiseKernels evox_ops::ElementwiseKernels::EVOX_CUDA_TABLE{
    .select = cuda::select, .choose = cuda::choose, .split_by_pick = cuda::split_by_pick};
