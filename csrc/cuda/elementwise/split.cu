// The gradients of clamp, maximum and minimum.

#include "cuda/elementwise/map.h"
#include "cuda/elementwise/picks.h"

namespace evox_ops::cuda {
namespace {

template <class T>
struct Split {
  using Element = T;
  using Lane = LaneOf<T>;
  static constexpr int kOperands = 4;
  static constexpr int kOutputs = 3;
  static_assert(kOperands * kMaxSplitRank <= 3 * kMaxLoops, "Operands has room for three nests");

  Selection selection;

  template <class Read, class Write>
  EVOX_INLINE void operator()(const Read& read, const Write& write) const {
    const auto words = read(operand_count(selection));
    const auto picks = pick_lanes<T>(selection, read).operands;
    const auto grads = in_registers<T>(words);
    EVOX_UNROLL
    for (int operand = 0; operand < kOutputs; ++operand) {
      write(operand, make_words<Lane, decltype(grads)::kSize>(
                         [&](int lane) { return picks[lane] == operand ? grads[lane] : 0; }));
    }
  }
};

}  // namespace

void split_by_pick(Selection selection, const Dims& sizes, Inputs operands, Outputs outs) {
  visit_dtype(operands[0].dtype, [&]<class T>() {
    if constexpr (kIsFloat<T>) {
      map(Split<T>{selection}, sizes, operands, outs);
    }
  });
}

}  // namespace evox_ops::cuda
