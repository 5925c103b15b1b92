// lexsort. Long rows share one radix sort for each word, with the row's number above the
// keys.

#include <utility>

#include "core/sort/kernels.h"
#include "cuda/block/teams.h"
#include "cuda/sort/rows.h"

namespace evox_ops::cuda {
namespace {

// Fills in the next word of each element, in the order that the sorts so far have left.
template <class Index>
struct PackKeys {
  Pairs<Index> pairs;
  Divisor row_length;
  bool is_first_word;
  // Where the row's number starts, in the word that has it.
  int row_shift = -1;
  Operands<kWordBits / 8> keys{};  // the least significant first

  EVOX_INLINE void operator()(int64_t position) const {
    if (is_first_word) {
      pairs.values[position] = static_cast<Index>(position);
    }
    const int64_t element = is_first_word ? position : static_cast<int64_t>(pairs.values[position]);
    uint64_t word = pack_keys(keys, 0, keys.size(), element);
    if (row_shift >= 0) {
      word |= static_cast<uint64_t>(row_length.divide(element).quotient) << row_shift;
    }
    pairs.keys[position] = word;
  }
};

template <class Index>
struct WriteOrder {
  const Index* elements;
  Divisor row_length;
  RowOutput out;

  EVOX_INLINE void operator()(int64_t position) const {
    out[position] = row_length.divide(static_cast<int64_t>(elements[position])).remainder;
  }
};

template <class Index>
void sort_long_rows(const Rows& rows, Inputs keys, const Output& out) {
  const int64_t count = element_count(rows.sizes);
  const Scratch<uint64_t> words(count);
  const Scratch<Index> elements(2 * count);
  Pairs<Index> pairs{words.data(), elements.data()};
  // The result is dense, and written last, so until then it can hold words.
  Pairs<Index> spare{reinterpret_cast<uint64_t*>(out.data), elements.data() + count};

  auto key = keys.rbegin();
  // The bits of the row's number, until a word has taken them.
  int row_bits = bits_to_number(rows.count());
  while (key != keys.rend() || row_bits > 0) {
    PackKeys<Index> pack{pairs, rows.length, key == keys.rbegin()};
    int bits = 0;
    for (; key != keys.rend(); ++key) {
      if (bits + key_bits(key->dtype) > kWordBits || !pack.keys.add(*key, rows.sizes, rows.order)) {
        break;
      }
      bits += key_bits(key->dtype);
    }
    if (key == keys.rend() && row_bits > 0 && bits + row_bits <= kWordBits) {
      pack.row_shift = bits;
      bits += std::exchange(row_bits, 0);
    }
    launch(count, pack);
    radix_sort(pairs, spare, count, bits);
  }
  launch(count, WriteOrder<Index>{pairs.values, rows.length, {rows, out}});
}

void lexsort(const Dims& sizes, size_t dim, Inputs keys, const Output& out) {
  const Rows rows(sizes, dim);
  if (sizes[dim] <= kShortRow) {
    sort_short_rows(rows, keys, out);
  } else if (element_count(sizes) <= max_narrow_count()) {
    sort_long_rows<uint32_t>(rows, keys, out);
  } else {
    sort_long_rows<uint64_t>(rows, keys, out);
  }
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::SortKernels evox_ops::SortKernels::EVOX_CUDA_TABLE{cuda::lexsort, cuda::rank,
                                                                   cuda::quantile};
