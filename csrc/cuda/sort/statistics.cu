// rank, and the quantiles of reduce. Each sorts the rows, and one more launch reads their order.

#include "core/sort/ties.h"
#include "cuda/sort/rows.h"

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
  // The last position on the way to `limit` that ties with this one.
  EVOX_INLINE int64_t tie_towards(int64_t row, int64_t position, int64_t limit) const {
    const auto key_at = [&](int64_t at) { return pack_keys(input_, 0, 1, element(row, at)); };
    return end_of_tie(key_at, position, limit);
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
  Quantile quantile;
  std::byte* out;
  DType dtype;

  EVOX_INLINE void operator()(int64_t row) const {
    const int64_t length = rows.length().value();
    const int64_t count =
        is_nan(rows.value(row, length - 1)) ? rows.tie_towards(row, length - 1, 0) : length;
    const QuantilePlace place = quantile.place(count);
    const Bracket bracket{count, rows.value(row, place.lower), rows.value(row, place.upper())};
    put(out, dtype, row, quantile.of_slice(bracket, length));
  }
};

}  // namespace

void rank(const Dims& sizes, size_t dim, const Input& input, const Output& out) {
  const Rows rows(sizes, dim);
  const Scratch<int64_t> order(element_count(sizes));
  launch(element_count(sizes), WritePlaces{{rows, dim, input, order.data()}, {rows, out}});
}

void quantile(const QuantileCall& call) {
  const Rows rows(call.sizes, call.dim);
  const Scratch<int64_t> order(element_count(call.sizes));
  launch(rows.count(), WriteQuantiles{{rows, call.dim, call.input, order.data()},
                                      call.quantile,
                                      call.out.data,
                                      call.out.dtype});
}

}  // namespace evox_ops::cuda
