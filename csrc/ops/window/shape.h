// The geometry arguments of the window operators, checked. Sizes may be symbolic.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <utility>
#include <vector>

#include "core/window/form.h"
#include "ops/base/checks.h"

namespace evox_ops::ops {

inline constexpr Name kReduceWindow = "reduce_window";

struct WindowDim {
  c10::SymInt size;
  c10::SymInt window;
  c10::SymInt stride;
  c10::SymInt low;
  c10::SymInt high;
  c10::SymInt base_dilation;
  c10::SymInt window_dilation;

  c10::SymInt dilated_size() const;
  c10::SymInt dilated_window() const;
  c10::SymInt out_size() const;
  // Known to leave its dim as it is.
  bool is_identity() const;
  // The dim in which each element's window holds the outputs whose windows held that element.
  WindowDim transposed() const;
  // For concrete sizes, and at least one output.
  WindowAxis to_axis() const;
};

enum class Padding : uint8_t { kCausal, kValid, kSame, kSameLower };

Padding parse_padding(Name op, Name name);

// The low and the high pad of a dim, for a window that spans `span` elements.
std::pair<c10::SymInt, c10::SymInt> named_pads(Padding padding,
                                               const c10::SymInt& size,
                                               const c10::SymInt& span,
                                               const c10::SymInt& stride);

// From `count` (low, high) pairs, which a graph cannot hold.
c10::List<int64_t> flatten_pairs(Name op, const c10::IValue& padding, size_t count);

class WindowShape {
 public:
  // The public form: `lists` are window_dimensions, window_strides, padding, base_dilation and
  // window_dilation. An empty list stands for ones, or for no padding. Where the padding is a
  // name, only None does.
  WindowShape(c10::SymIntArrayRef sizes, c10::ArrayRef<c10::IValue> lists);
  // The private operators' form: one row of six numbers per dim, as `packed` gives.
  WindowShape(c10::SymIntArrayRef sizes, c10::SymIntArrayRef geometry);
  explicit WindowShape(std::vector<WindowDim> dims) : dims_(std::move(dims)) {}

  const std::vector<WindowDim>& dims() const {
    return dims_;
  }
  std::vector<c10::SymInt> packed() const;
  at::SymDimVector sizes() const;
  at::SymDimVector out_sizes() const;
  // For concrete sizes, and at least one output.
  WindowForm to_form() const;
  // Whether an element is known to lie in no more windows than this.
  bool shares_elements_among_at_most(int64_t windows) const;
  WindowShape transposed() const;
  WindowShape permuted(at::IntArrayRef order) const;

 private:
  void check() const;

  std::vector<WindowDim> dims_;
};

}  // namespace evox_ops::ops
