// How every random operator draws. Torch's generator gives one seed, and a pure kernel expands it.
// Generators, vmap's randomness modes and graph capture are then torch's work.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <optional>

#include "ops/base/checks.h"

namespace evox_ops::ops {

using Generator = std::optional<at::Generator>;

void check_generator(Name op, const Generator& generator, at::Device device);

// Whether no mode, transform or tracer would see the operators that a call on the CPU with these
// arguments makes. It then needs no tensors for its seed and numbers, which cost more than a small
// draw does.
bool is_unwatched(c10::ArrayRef<c10::IValue> arguments);

// Both give the same seed on the CPU. The second is 0-d.
uint64_t draw_plain_seed(const Generator& generator);
Tensor draw_seed(const Generator& generator, at::Device device);

// vmap batches a draw by adding seeds, so their shape is that of the first of `batch_sizes`.
void check_seeds(Name op, const Tensor& seeds, c10::SymIntArrayRef batch_sizes, at::Device device);

}  // namespace evox_ops::ops
