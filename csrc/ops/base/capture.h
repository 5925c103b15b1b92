// For formulas that differ between eager, where each operator is a pass, and a graph that fuses.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

namespace evox_ops::ops {

// Whether a graph is being captured: above functionalisation if it needs a derivative, else inside.
inline bool is_captured(const at::Tensor& tensor) {
  return c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::FUNCTIONAL) ||
         tensor.key_set().has(c10::DispatchKey::Functionalize);
}

}  // namespace evox_ops::ops
