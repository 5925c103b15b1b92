// What the two ways to a row's quantile share.
#pragma once

#include <cstdint>

#include "cuda/sort/rows.h"

namespace evox_ops::cuda {

// One that has launches of its own.
struct LongRow {
  const std::byte* data;
  DType dtype;
  int64_t length;
  int64_t step;

  LongRow(const Dims& sizes, size_t dim, const Input& input, int64_t origin)
      : data(input.data + origin * size_of(input.dtype)),
        dtype(input.dtype),
        length(sizes[dim]),
        step(input.strides[dim]) {}
};

// Stores a row's quantile, or its picks.
class QuantileResults {
 public:
  struct Element {
    double number;
    int64_t offset;
  };

  explicit QuantileResults(const QuantileCall& call)
      : quantile_(call.quantile), picks_(call.picks), out_(call.out.data), dtype_(call.out.dtype) {}

  EVOX_INLINE QuantilePlace place(int64_t count) const {
    return quantile_.place(count);
  }

  EVOX_INLINE void put(int64_t output, int64_t count, Element low, Element high) const {
    double result = quantile_.of_slice({count, low.number, high.number});
    if (picks_.are_wanted()) {
      const bool suffices = count >= quantile_.least_count;
      result = suffices ? place(count).fraction : 0;
      picks_.put(output, suffices ? low.offset : -1, high.offset, result);
    }
    cuda::put(out_, dtype_, output, result);
  }

 private:
  Quantile quantile_;
  Picks picks_;
  std::byte* out_;
  DType dtype_;
};

// For the one row of the call that starts at these offsets.
void select_quantile(const QuantileCall& call, int64_t origin, int64_t output);

}  // namespace evox_ops::cuda
