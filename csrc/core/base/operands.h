// The tensors of a call to a kernel.
//
// Each family's kernels.h has a table of its kernels, which each back end fills in. Callers have
// checked the arguments and allocated the outputs, and call only when there is an output element.
#pragma once

#include <cstddef>
#include <span>

#include "core/base/dtype.h"
#include "core/base/layout.h"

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

using Inputs = std::span<const Input>;

// A new tensor, dense in some order of its dims.
struct Output {
  std::byte* data = nullptr;  // null for an output that is not wanted
  DType dtype{};
  Dims strides;
};

}  // namespace evox_ops
