#include "cpu/rolling/spread_gradient_loops.h"

#include "core/rolling/spread_gradient.h"
#include "cpu/base/intrinsics.h"

namespace evox_ops::cpu {
namespace {

// One vector of columns of a block.
template <class T, class V>
struct BlockColumns {
  using Stored = Lanes<T, kLaneCount<V>>;

  const T* heads;
  const T* tails;
  const T* grads;
  T* out;
  int64_t pitch;
  V* carried;
  Twin<V>* twins;

  EVOX_INLINE V head(int64_t row) const {
    return load_widened<V>(heads + row * pitch);
  }
  EVOX_INLINE V tail(int64_t row) const {
    return load_widened<V>(tails + row * pitch);
  }
  EVOX_INLINE V grad(int64_t row) const {
    return load_widened<V>(grads + row * pitch);
  }
  EVOX_INLINE Twin<V>& saved(int64_t row) const {
    return twins[row];
  }
  EVOX_INLINE void to_head(int64_t row, V passed) const {
    store(out + row * pitch, __builtin_convertvector(carried[row] + passed, Stored));
  }
  EVOX_INLINE void to_tail(int64_t row, V passed) const {
    carried[row] = passed;
  }
};

// The last vector overlaps its neighbour, and writes the same results again.
template <class T, class V>
bool pass_back_blocks(const SpreadBlocks& blocks, const Rolling& rolling) {
  const SpreadRule<Element<V>> rule(rolling);
  const auto [input, grad, out, width, window, count, carried, saved] = blocks;
  Signed<V> is_doubtful{};
  for (int64_t top = 0; top < count * window; top += window) {
    for (int64_t next = 0; next < width; next += kLaneCount<V>) {
      const int64_t offset = top * width + smaller(next, width - kLaneCount<V>);
      const T* heads = reinterpret_cast<const T*>(input) + offset;
      const BlockColumns<T, V> block{heads,
                                     heads + window * width,
                                     reinterpret_cast<const T*>(grad) + offset,
                                     reinterpret_cast<T*>(out) + offset,
                                     width,
                                     reinterpret_cast<V*>(carried) + next / kLaneCount<V> * window,
                                     reinterpret_cast<Twin<V>*>(saved)};
      is_doubtful |= pass_back<V, T, Slopes<V>>(block, window, rule);
    }
  }
  return !is_any_set(is_doubtful);
}

}  // namespace

template <Isa>
SpreadLoop spread_gradient_loop(DType dtype, DType accumulator) {
  if (accumulator == DType::kFloat32) {
    return pass_back_blocks<float, Vector<float>>;
  }
  return dtype == DType::kFloat32 ? pass_back_blocks<float, Vector<double>>
                                  : pass_back_blocks<double, Vector<double>>;
}

template SpreadLoop spread_gradient_loop<kIsa>(DType, DType);

}  // namespace evox_ops::cpu
