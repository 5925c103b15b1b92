// lexsort, from the least significant key to the most. Keys are packed into 64-bit words, and each
// word takes one stable sort. Elements are numbered row after row, with the sorted dim innermost.

#include <bit>
#include <utility>

#include "core/base/order.h"
#include "core/sort/kernels.h"
#include "cuda/base/operands.h"

namespace evox_ops::cuda {
namespace {

constexpr int kWordBits = 64;
// Rows up to this length are sorted by comparing every pair.
constexpr int64_t kTinyRow = 64;

// Fills in the next word of each element, in the order that the sorts so far have left.
template <class Index>
struct PackKeys {
  Pairs<Index> pairs;
  Divisor row_length;
  bool is_first_word;
  // Whether the row's number lies above the keys, which lets one sort serve all rows.
  bool has_row = false;
  Operands<kWordBits / 8> keys{};  // the least significant first

  EVOX_INLINE void operator()(int64_t position) const {
    if (is_first_word) {
      pairs.values[position] = static_cast<Index>(position);
    }
    const int64_t element = is_first_word ? position : static_cast<int64_t>(pairs.values[position]);
    uint64_t word = 0;
    int64_t bits = 0;
    EVOX_NO_UNROLL
    for (int key = 0; key < keys.size(); ++key) {
      word |= keys.map(key, element, [](auto x) { return uint64_t{sort_key(x)}; })[0] << bits;
      bits += 8 * size_of(keys.dtype(key));
    }
    if (has_row) {
      word |= static_cast<uint64_t>(row_length.divide(element).quotient) << bits;
    }
    pairs.keys[position] = word;
  }
};

// Moves each value past those of its row that have a lower key, or the same and an earlier place.
template <class Index>
struct SortTinyRows {
  Pairs<Index> pairs;
  Index* sorted;
  Divisor row_length;

  EVOX_INLINE void operator()(int64_t position) const {
    const auto column = static_cast<int>(row_length.divide(position).remainder);
    const uint64_t* row = pairs.keys + (position - column);
    const uint64_t own = row[column];
    int rank = 0;
    for (int other = 0; other < static_cast<int>(row_length.value()); ++other) {
      rank += static_cast<int>(other < column ? row[other] <= own : row[other] < own);
    }
    sorted[position - column + rank] = pairs.values[position];
  }
};

template <class Index>
struct WriteOrder {
  const Index* elements;
  Divisor row_length;
  int64_t* out;
  LoopTable<kMaxLoops> loops{};
  Nest nest{};

  EVOX_INLINE void operator()(int64_t position) const {
    out[loops.offset(nest, position)] =
        row_length.divide(static_cast<int64_t>(elements[position])).remainder;
  }
};

// Row-major strides, were `dim` the last dim.
Dims strides_with_innermost(Dims sizes, size_t dim) {
  const int64_t length = std::exchange(sizes[dim], 1);
  Dims strides = row_major_strides(sizes);
  for (int64_t& stride : strides) {
    stride *= length;
  }
  strides[dim] = 1;
  return strides;
}

template <class Index>
void sort_rows(const Dims& sizes, size_t dim, const std::vector<Input>& keys, const Output& out) {
  const int64_t count = element_count(sizes);
  const Divisor row_length(sizes[dim]);
  const Dims order = strides_with_innermost(sizes, dim);
  const bool is_tiny = sizes[dim] <= kTinyRow;
  const Scratch<uint64_t> words(is_tiny ? count : 2 * count);
  const Scratch<Index> elements(2 * count);
  Pairs<Index> pairs{words.data(), elements.data()};
  Pairs<Index> spare{words.data() + count, elements.data() + count};

  auto key = keys.rbegin();
  // The bits of the row's number, until a word has taken them.
  int row_bits = is_tiny ? 0 : static_cast<int>(std::bit_width<uint64_t>(count / sizes[dim] - 1));
  while (key != keys.rend() || row_bits > 0) {
    PackKeys<Index> pack{pairs, row_length, key == keys.rbegin()};
    int bits = 0;
    for (; key != keys.rend(); ++key) {
      const auto width = static_cast<int>(8 * size_of(key->dtype));
      if (bits + width > kWordBits || !pack.keys.add(*key, sizes, order)) {
        break;
      }
      bits += width;
    }
    if (key == keys.rend() && row_bits > 0 && bits + row_bits <= kWordBits) {
      pack.has_row = true;
      bits += std::exchange(row_bits, 0);
    }
    launch(count, pack);
    if (is_tiny) {
      launch(count, SortTinyRows<Index>{pairs, spare.values, row_length});
      std::swap(pairs.values, spare.values);
    } else {
      radix_sort(pairs, spare, count, bits);
    }
  }

  WriteOrder<Index> write{pairs.values, row_length, reinterpret_cast<int64_t*>(out.data)};
  write.nest = write.loops.add(layout_in_order(sizes, order, out.strides), 1);
  launch(count, write);
}

void lexsort(const Dims& sizes, size_t dim, const std::vector<Input>& keys, const Output& out) {
  if (element_count(sizes) <= max_narrow_count()) {
    sort_rows<uint32_t>(sizes, dim, keys, out);
  } else {
    sort_rows<uint64_t>(sizes, dim, keys, out);
  }
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::SortKernels evox_ops::SortKernels::EVOX_CUDA_TABLE{cuda::lexsort};
