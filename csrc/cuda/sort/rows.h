// lexsort goes from the least significant key to the most. Keys are packed into 64-bit words, and
// each word takes one stable sort. Elements are numbered row after row, with the sorted dim
// innermost.
#pragma once

#include <cstdint>

#include "core/base/order.h"
#include "core/sort/kernels.h"
#include "cuda/base/operands.h"

namespace evox_ops::cuda {

inline constexpr int kWordBits = 64;
// A block sorts rows up to this length in shared memory.
inline constexpr int kShortRow = 2048;

struct Rows {
  const Dims& sizes;
  Divisor length;
  // The strides by which elements are numbered.
  Dims order;

  Rows(const Dims& all_sizes, size_t dim) : sizes(all_sizes), length(all_sizes[dim]) {
    Dims others = sizes;
    others[dim] = 1;
    order = row_major_strides(others);
    for (int64_t& stride : order) {
      stride *= sizes[dim];
    }
    order[dim] = 1;
  }

  int64_t count() const {
    return element_count(sizes) / length.value();
  }
};

// An operand's offsets, by the elements' numbers.
class RowOffsets {
 public:
  RowOffsets(const Rows& rows, const Dims& strides)
      : nest_(loops_.add(layout_in_order(rows.sizes, rows.order, strides), 1)) {}

  EVOX_INLINE int64_t operator[](int64_t element) const {
    return loops_.offset(nest_, element);
  }

 private:
  LoopTable<kMaxLoops> loops_;
  Nest nest_;
};

class RowOutput {
 public:
  RowOutput(const Rows& rows, const Output& out)
      : data_(out.data), dtype_(out.dtype), offsets_(rows, out.strides) {}

  EVOX_INLINE int64_t& operator[](int64_t element) const {
    return reinterpret_cast<int64_t*>(data_)[offsets_[element]];
  }

  EVOX_INLINE void put_place(int64_t element, double place) const {
    put(data_, dtype_, offsets_[element], place);
  }

 private:
  std::byte* data_;
  DType dtype_;
  RowOffsets offsets_;
};

EVOX_INLINE int key_bits(DType dtype) {
  return static_cast<int>(8 * size_of(dtype));
}

// An element's word, from the keys [first, end). The first is the least significant.
template <class Keys>
EVOX_INLINE uint64_t pack_keys(const Keys& keys, int first, int end, int64_t element) {
  uint64_t word = 0;
  int bits = 0;
  EVOX_NO_UNROLL
  for (int key = first; key < end; ++key) {
    word |= keys.map(key, element, [](auto x) { return uint64_t{sort_key(x)}; })[0] << bits;
    bits += key_bits(keys.dtype(key));
  }
  return word;
}

void sort_short_rows(const Rows& rows, Inputs keys, const Output& out);

void rank(const Dims& sizes, size_t dim, const Input& input, const Output& out);
void quantile(const QuantileCall& call);

}  // namespace evox_ops::cuda
