// rank, and the quantiles of rows. Each sorts as many rows at a time as its memory allows, and one
// more launch reads their order. A row that is too long for that has its own way.

#include <algorithm>

#include "core/sort/ties.h"
#include "cuda/sort/selection.h"

namespace evox_ops::cuda {
namespace {

// A position counts within a row's sorted order, in which NaN comes last.
class SortedRows {
 public:
  // `order` has room for every element.
  SortedRows(const Rows& rows, size_t dim, const Input& input, int64_t* order)
      : order_(order), length_(rows.length) {
    input_.add(input, rows.sizes, rows.order);
    SortKernels::EVOX_CUDA_TABLE.lexsort(
        rows.sizes, dim, {&input, 1},
        {reinterpret_cast<std::byte*>(order), DType::kInt64, rows.order});
  }

  EVOX_INLINE Divisor length() const {
    return length_;
  }
  EVOX_INLINE int64_t element(int64_t row, int64_t position) const {
    return row * length_.value() + order_[row * length_.value() + position];
  }
  EVOX_INLINE double value(int64_t row, int64_t position) const {
    return input_.map(0, element(row, position), [](auto x) { return convert<double>(x); })[0];
  }
  EVOX_INLINE uint64_t key(int64_t row, int64_t position) const {
    return pack_keys(input_, 0, 1, element(row, position));
  }
  // The last position on the way to `limit` that ties with this one.
  EVOX_INLINE int64_t tie_towards(int64_t row, int64_t position, int64_t limit) const {
    return end_of_tie([&](int64_t at) { return key(row, at); }, position, limit);
  }

 private:
  const int64_t* order_;
  Divisor length_;
  Operands<1> input_{};
};

// A thread takes a position.
struct WritePlaces {
  SortedRows rows;
  RowOutput out;

  EVOX_INLINE void operator()(int64_t index) const {
    const auto [row, position] = rows.length().divide(index);
    const double place =
        is_nan(rows.value(row, position))
            ? kNan<double>
            : shared_place(rows.tie_towards(row, position, 0),
                           rows.tie_towards(row, position, rows.length().value() - 1));
    out.put_place(rows.element(row, position), place);
  }
};

// A thread takes a row.
struct WriteQuantiles {
  SortedRows rows;
  QuantileResults results;
  RowOffsets offsets;
  RowOffsets outputs;
  int64_t origin;
  int64_t out_origin;

  EVOX_INLINE void operator()(int64_t row) const {
    const int64_t length = rows.length().value();
    const int64_t count =
        is_nan(rows.value(row, length - 1)) ? rows.tie_towards(row, length - 1, 0) : length;
    const auto element_at = [&](int64_t position) {
      return QuantileResults::Element{rows.value(row, position),
                                      origin + offsets[rows.element(row, position)]};
    };
    const QuantilePlace place = results.place(count);
    results.put(out_origin + outputs[row * length], count, element_at(place.lower),
                element_at(place.upper()));
  }
};

// A thread takes a key, and counts the elements up to it in a sorted piece of a row.
struct TallyPiece {
  SortedRows piece;
  bool is_first;
  int64_t* ends;

  EVOX_INLINE void operator()(int64_t key) const {
    int64_t low = 0;
    EVOX_NO_UNROLL
    for (int64_t high = piece.length().value(); low < high;) {
      const int64_t middle = low + (high - low) / 2;
      piece.key(0, middle) <= static_cast<uint64_t>(key) ? low = middle + 1 : high = middle;
    }
    ends[key] = is_first ? low : ends[key] + low;
  }
};

// A thread takes an element.
struct WriteTalliedPlaces {
  LongRow row;
  const int64_t* ends;
  std::byte* out;
  DType out_dtype;
  int64_t out_step;

  EVOX_INLINE void operator()(int64_t position) const {
    const double place = visit_stored(row.dtype, [&]<class T>() {
      const T element = reinterpret_cast<const T*>(row.data)[position * row.step];
      const SortKey<T> key = sort_key(element);
      return is_nan(element) ? kNan<double>
                             : shared_place(key > 0 ? ends[key - 1] : 0, ends[key] - 1);
    });
    put(out, out_dtype, position * out_step, place);
  }
};

// For each element: the order, and for a long row two words, an index and CUB's workspace.
int64_t sorting_bytes(int64_t length, int64_t count) {
  return length <= kShortRow ? 8 : (count <= max_narrow_count() ? 25 : 33);
}

// Some whole rows of a call.
struct Batch {
  Dims sizes;
  int64_t origin = 0;
  int64_t out_origin = 0;
};

template <class Operand>
Operand from_offset(Operand operand, int64_t offset) {
  operand.data += offset * size_of(operand.dtype);
  return operand;
}

// Cuts a call into batches whose sort fits its budget, or that have one row.
class Batches {
 public:
  Batches(const Dims& sizes, size_t dim, const Input& input, const Output& out, int64_t outputs)
      : sizes_(sizes),
        dim_(dim),
        input_(&input),
        out_(&out),
        budget_(order_budget(element_count(sizes), input.dtype, outputs, out.dtype)),
        element_bytes_(sorting_bytes(sizes[dim], element_count(sizes))) {}

  // How many elements can be sorted, if so many bytes are taken.
  int64_t most_sorted(int64_t taken = 0) const {
    return (budget_ - taken) / element_bytes_;
  }
  bool can_sort_a_row() const {
    return sizes_[dim_] <= most_sorted();
  }

  template <class Body>
  void for_each(const Body& body) const {
    split({sizes_}, body);
  }

 private:
  template <class Body>
  void split(const Batch& batch, const Body& body) const {
    const int64_t count = element_count(batch.sizes);
    if (count <= larger(most_sorted(), sizes_[dim_])) {
      body(batch);
      return;
    }
    Dims others = batch.sizes;
    others[dim_] = 1;
    const size_t cut = std::ranges::max_element(others) - others.begin();
    const int64_t step = larger<int64_t>(most_sorted() / (count / others[cut]), 1);
    for (int64_t first = 0; first < others[cut]; first += step) {
      Batch part{batch.sizes, batch.origin + first * input_->strides[cut],
                 batch.out_origin + first * out_->strides[cut]};
      part.sizes[cut] = smaller(step, others[cut] - first);
      split(part, body);
    }
  }

  Dims sizes_;
  size_t dim_;
  const Input* input_;
  const Output* out_;
  int64_t budget_;
  int64_t element_bytes_;
};

// For 8 and 16 bits. The row is sorted a piece at a time.
void rank_by_tally(const Batches& batches,
                   const LongRow& row,
                   const Output& out,
                   int64_t out_step) {
  const int64_t keys = int64_t{1} << key_bits(row.dtype);
  const Scratch<int64_t> ends(keys);
  const int64_t most = batches.most_sorted(keys * int64_t{sizeof(int64_t)});
  const Scratch<int64_t> order(most);
  for (int64_t first = 0; first < row.length; first += most) {
    const Dims sizes{smaller(most, row.length - first)};
    const Input piece = from_offset(Input{row.data, row.dtype, {row.step}}, first * row.step);
    launch(keys, TallyPiece{{Rows(sizes, 0), 0, piece, order.data()}, first == 0, ends.data()});
  }
  launch(row.length, WriteTalliedPlaces{row, ends.data(), out.data, out.dtype, out_step});
}

}  // namespace

void rank(const Dims& sizes, size_t dim, const Input& input, const Output& out) {
  const Batches batches(sizes, dim, input, out, element_count(sizes));
  batches.for_each([&](const Batch& batch) {
    const Output places = from_offset(out, batch.out_origin);
    if (!batches.can_sort_a_row() && size_of(input.dtype) <= 2) {
      rank_by_tally(batches, {sizes, dim, input, batch.origin}, places, out.strides[dim]);
      return;
    }
    const Rows rows(batch.sizes, dim);
    const int64_t count = element_count(batch.sizes);
    const Scratch<int64_t> order(count);
    launch(count, WritePlaces{{rows, dim, from_offset(input, batch.origin), order.data()},
                              {rows, places}});
  });
}

void quantile(const QuantileCall& call) {
  const Batches batches(call.sizes, call.dim, call.input, call.out,
                        Rows(call.sizes, call.dim).count());
  batches.for_each([&](const Batch& batch) {
    if (!batches.can_sort_a_row()) {
      select_quantile(call, batch.origin, batch.out_origin);
      return;
    }
    const Rows rows(batch.sizes, call.dim);
    const Scratch<int64_t> order(element_count(batch.sizes));
    launch(rows.count(),
           WriteQuantiles{{rows, call.dim, from_offset(call.input, batch.origin), order.data()},
                          QuantileResults(call),
                          {rows, call.input.strides},
                          {rows, call.out.strides},
                          batch.origin,
                          batch.out_origin});
  });
}

}  // namespace evox_ops::cuda
