// What a device implements. Callers have checked the arguments and allocated the outputs, and call
// only when there is at least one output element.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/dtype.h"
#include "core/layout.h"
#include "core/order.h"
#include "core/philox.h"
#include "core/reduction.h"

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
};

}  // namespace evox_ops
