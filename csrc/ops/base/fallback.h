// What every operator does on a device for which this build has no kernels.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

namespace evox_ops::ops {

// The dispatch keys of dense tensors on such devices.
std::vector<c10::DispatchKey> keys_without_kernels();

// Warns the first time that it is called in a process.
void warn_of_fallback(bool is_cuda);

// Copies the tensors to the CPU, calls the operator there, and copies its results back. It runs
// below autograd, so derivative formulas see one call on the device, as ever.
void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack);

}  // namespace evox_ops::ops
