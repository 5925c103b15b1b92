#include "ops/base/fallback.h"

#include <ATen/detail/CUDAHooksInterface.h>

#include <atomic>
#include <span>
#include <string>

#include "ops/base/checks.h"
#include "ops/base/registration.h"

namespace evox_ops::ops {
namespace {

// Replaces each tensor in an argument or result with `function(tensor, item)`, where `item` is its
// place in a list, or -1.
template <class Function>
void map_tensors(c10::IValue& value, const Function& function) {
  if (value.isTensorList()) {
    std::vector<Tensor> items = value.toTensorVector();
    for (int64_t i = 0; i < std::ssize(items); ++i) {
      items[i] = function(items[i], i);
    }
    value = std::move(items);
  } else if (value.isTensor() && value.toTensor().defined()) {
    value = function(value.toTensor(), -1);
  }
}

}  // namespace

std::vector<c10::DispatchKey> keys_without_kernels() {
  using Key = c10::DispatchKey;
  std::vector<Key> keys;
  for (int backend = 1; backend <= c10::num_backends; ++backend) {
    const Key key = c10::toRuntimePerBackendFunctionalityKey(
        Key::Dense, static_cast<c10::BackendComponent>(backend));
    const bool has_kernels =
        key == Key::CPU || key == Key::Meta || (key == Key::CUDA && kHasCudaKernels);
    if (!has_kernels) {
      keys.push_back(key);
    }
  }
  return keys;
}

void warn_of_fallback(bool is_cuda) {
  static std::atomic_flag has_warned;
  if (has_warned.test_and_set() && !c10::WarningUtils::get_warnAlways()) {
    return;
  }
  std::string message =
      "evox_ops has no kernels for this device in this build. Elementwise operators and switch "
      "take a slower path through torch's own, and the others copy their tensors to the CPU and "
      "back.";
  // ROCm's tensors pass for CUDA's, but no build has kernels for them.
  if (is_cuda && !at::detail::getCUDAHooks().hasROCM()) {
    message +=
        " To get the CUDA kernels, install the CUDA toolkit that matches torch.version.cuda, and "
        "reinstall evox_ops with EVOX_OPS_CUDA=1 and `pip install --no-build-isolation`.";
  }
  Stack stack{message};
  c10::Dispatcher::singleton()
      .findSchemaOrThrow("evox_ops::_warn", "")
      .redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::BackendSelect), &stack);
}

void run_on_cpu(const c10::OperatorHandle& op, Stack* stack) {
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  const std::span arguments = std::span(*stack).last(parameters.size());
  CommonDevice device(short_name(op));
  for (size_t i = 0; i < arguments.size(); ++i) {
    map_tensors(arguments[i], [&](const Tensor& tensor, int64_t item) {
      device.add({parameters[i].name(), item}, tensor);
      return tensor.cpu();
    });
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  for (c10::IValue& result : std::span(*stack).last(op.schema().returns().size())) {
    map_tensors(result, [&](const Tensor& tensor, int64_t) { return tensor.to(device.get()); });
  }
}

// `torch.ops` does not turn C++ warnings into Python's. So the package overrides this with its own.
TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  library.def("_warn(str message) -> ()", [](const std::string& message) { TORCH_WARN(message); });
}

}  // namespace evox_ops::ops
