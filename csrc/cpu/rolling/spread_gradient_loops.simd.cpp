#include "cpu/rolling/spread_gradient_loops.h"

#include "core/pair/gradient.h"
#include "cpu/base/intrinsics.h"

namespace evox_ops::cpu {
namespace {

// One vector of columns of a block.
template <class T, class V, int kOperands>
struct BlockColumns {
  SpreadBlocks blocks;
  int64_t offset;  // of its first row
  V* carried;

  EVOX_INLINE V head(int64_t row, int operand = 0) const {
    return read(blocks.inputs[operand], row);
  }
  EVOX_INLINE V tail(int64_t row, int operand = 0) const {
    return head(blocks.window + row, operand);
  }
  EVOX_INLINE V grad(int64_t row) const {
    return read(blocks.grad, row);
  }
  EVOX_INLINE Twin<V>& saved(int64_t row, int twin = 0) const {
    return reinterpret_cast<Twin<V>*>(blocks.saved)[row * twins_for(kOperands) + twin];
  }
  EVOX_INLINE void to_head(int64_t row, V passed, int operand = 0) const {
    T* target = reinterpret_cast<T*>(blocks.outs[operand]) + offset + row * blocks.width;
    const V sum = carried[row * kOperands + operand] + passed;
    if constexpr (kLaneCount<V> == 1) {
      *target = static_cast<T>(sum);
    } else {
      store(target, __builtin_convertvector(sum, Lanes<T, kLaneCount<V>>));
    }
  }
  EVOX_INLINE void to_tail(int64_t row, V passed, int operand = 0) const {
    carried[row * kOperands + operand] = passed;
  }

  EVOX_INLINE V read(const std::byte* data, int64_t row) const {
    const T* source = reinterpret_cast<const T*>(data) + offset + row * blocks.width;
    if constexpr (kLaneCount<V> == 1) {
      return *source;
    } else {
      return load_widened<V>(source);
    }
  }
};

// The last vector overlaps its neighbour, and writes the same results again.
template <class T, class V, int kOperands>
bool pass_back_blocks(const SpreadBlocks& blocks, const SpreadGradientCall& call) {
  const int64_t width = blocks.width;
  const int64_t window = blocks.window;
  auto is_doubtful = V{} != 0;
  for (int64_t top = 0; top < blocks.count * window; top += window) {
    for (int64_t next = 0; next < width; next += kLaneCount<V>) {
      const BlockColumns<T, V, kOperands> block{
          blocks, top * width + smaller(next, width - kLaneCount<V>),
          reinterpret_cast<V*>(blocks.carried) + next / kLaneCount<V> * window * kOperands};
      if constexpr (kOperands == 1) {
        is_doubtful |=
            pass_back<V, T, Slopes<V>>(block, window, SpreadRule<Element<V>>(call.rolling));
      } else {
        is_doubtful |= pass_back_pairs<V, T>(block, window, call.pair_rule());
      }
    }
  }
  if constexpr (kLaneCount<V> == 1) {
    return !is_doubtful;
  } else {
    return !is_any_set(is_doubtful);
  }
}

template <class V, int kOperands>
SpreadLoop loop_in_float64(DType dtype) {
  return dtype == DType::kFloat32 ? pass_back_blocks<float, V, kOperands>
                                  : pass_back_blocks<double, V, kOperands>;
}

}  // namespace

template <Isa>
SpreadLoop spread_gradient_loop(DType dtype, DType accumulator, int operands, bool is_scalar) {
  if (accumulator == DType::kFloat32) {
    return pass_back_blocks<float, Vector<float>, 1>;
  }
  if (is_scalar) {
    return operands == 1 ? loop_in_float64<double, 1>(dtype) : loop_in_float64<double, 2>(dtype);
  }
  return operands == 1 ? loop_in_float64<Vector<double>, 1>(dtype)
                       : loop_in_float64<Vector<double>, 2>(dtype);
}

template SpreadLoop spread_gradient_loop<kIsa>(DType, DType, int, bool);

}  // namespace evox_ops::cpu
