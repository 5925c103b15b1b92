// What a device implements. Callers have checked the arguments and allocated the outputs, and call
// only when there is at least one output element.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/dtype.h"
#include "core/base/layout.h"
#include "core/base/order.h"
#include "core/random/philox.h"
#include "core/reduce/reduction.h"
#include "core/window/fold.h"
#include "core/window/geometry.h"

namespace evox_ops {

// A tensor on the back end's device, or one element passed by value.
struct Input {
  const std::byte* data = nullptr;  // null for a constant
  DType dtype{};
  Dims strides;  // one per dim of the call; 0 where it broadcasts
  Bits128 constant{};

  const std::byte* address() const {
    return data != nullptr ? data : reinterpret_cast<const std::byte*>(&constant);
  }
};

// A new tensor, dense in some order of its dims.
struct Output {
  std::byte* data = nullptr;  // null for an output that is not wanted
  DType dtype{};
  Dims strides;
};

struct ReduceCall {
  Reduction reduction{};
  Dims sizes;  // the input's, none of them 0
  std::vector<bool> is_reduced;
  Input input;
  // Both have the input's rank, and are contiguous.
  Output values;
  Output indices;

  // The loops over the outputs. Operand 0 is the input, and 1 the output.
  Layout kept_layout() const {
    const Output& out = values.data != nullptr ? values : indices;
    return make_layout(sizes, {&input.strides, &out.strides},
                       [&](size_t dim) { return !is_reduced[dim]; });
  }

  // The loops over one output's elements. Operand 0 is the input, and 1 the row-major index.
  Layout reduced_layout() const {
    Dims index_strides(sizes.size());
    int64_t step = is_indexed(reduction) ? 1 : 0;
    for (size_t dim = sizes.size(); dim-- > 0;) {
      index_strides[dim] = step;
      step *= is_reduced[dim] ? sizes[dim] : 1;
    }
    return make_layout(sizes, {&input.strides, &index_strides},
                       [&](size_t dim) { return is_reduced[dim]; });
  }
};

struct RandomCall {
  Dims sizes;
  const uint64_t* seeds{};  // one for each run of `draw_size` output elements
  int64_t draw_size{};
  Input low;
  Input high;
  Bounds limits{};  // the lowest and highest values of the output's dtype
  Output out;       // contiguous
};

// All tensors are contiguous, and all inputs have one dtype. The input may be empty.
struct WindowCall {
  Computation computation{};
  WindowResult result{};
  std::vector<WindowAxis> axes{};
  Input input{};
  Input weights{};  // for kExpSums
  // The init values, or for kExpSums the shifts. Each serves an equally long run of outputs.
  Input init{};
  int64_t init_count{};
  Output out{};

  int64_t input_count() const {
    return count(&WindowAxis::size);
  }
  int64_t output_count() const {
    return count(&WindowAxis::out_size);
  }

  DType accumulator() const {
    return accumulator_dtype(result, input.dtype, input_count());
  }

 private:
  int64_t count(int64_t WindowAxis::* size) const {
    int64_t product = 1;
    for (const WindowAxis& axis : axes) {
      product *= axis.*size;
    }
    return product;
  }
};

// Window products along one dim of contiguous jets, of shape [jet_length, outer, size, inner].
struct ProductCall {
  DType dtype;  // float32 or float64
  int64_t jet_length;
  int64_t outer;
  WindowAxis axis;
  int64_t inner;
  const std::byte* x;
  // Null for the products. Otherwise `out` holds zeros, and receives the gradient of `x`.
  const std::byte* out_grad;
  std::byte* out;
};

// Independent sets of points. `objectives` may be 0.
struct ParetoCall {
  int64_t sets{};
  int64_t points{};  // per set; fits int32
  int64_t objectives{};
  Input costs;  // [sets, points, objectives]
  Output out;   // [sets, points], contiguous
};

struct RankOptions {
  std::optional<Input> violations;  // [sets, points]
  bool nan_last{};
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend(Backend&&) = delete;
  Backend& operator=(const Backend&) = delete;
  Backend& operator=(Backend&&) = delete;
  virtual ~Backend() = default;

  // Operands are converted to the output's dtype, which constants have already.
  virtual void select(Selection selection,
                      const Dims& sizes,
                      const std::vector<Input>& operands,
                      const Output& out) const = 0;

  // `switch`. The values have the output's dtype.
  virtual void choose(const Dims& sizes,
                      const Input& label,
                      const std::vector<Input>& values,
                      const Output& out) const = 0;

  virtual void reduce(const ReduceCall& call) const = 0;

  // The first key is the primary one.
  virtual void lexsort(const Dims& sizes,
                       size_t dim,
                       const std::vector<Input>& keys,
                       const Output& out) const = 0;

  // Returns a pair of bounds that is not valid, if there is one and the host can know.
  virtual std::optional<Bounds> randint(const RandomCall& call) const = 0;

  virtual void reduce_window(const WindowCall& call) const = 0;

  virtual void window_product(const ProductCall& call) const = 0;

  virtual void non_dominate_rank(const ParetoCall& call, const RankOptions& options) const = 0;

  // `mask` is bool, of the output's shape.
  virtual void crowding_distance(const ParetoCall& call, const Input& mask) const = 0;
};

}  // namespace evox_ops
