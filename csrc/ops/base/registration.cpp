#include "ops/base/registration.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <vector>

#include "ops/base/fallback.h"

namespace evox_ops::ops {
namespace {

bool needs_derivative(const c10::IValue& argument) {
  if (argument.isTensorList()) {
    const auto items = argument.toListRef();
    return std::any_of(items.begin(), items.end(), needs_derivative);
  }
  if (!argument.isTensor() || !argument.toTensor().defined()) {
    return false;
  }
  const Tensor& tensor = argument.toTensor();
  return (c10::GradMode::is_enabled() && tensor.requires_grad()) ||
         tensor._fw_grad(/*level=*/0).defined();
}

// In the name of the public operator, which has no leading underscore.
void refuse_derivative(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  const auto arguments = torch::jit::last(*stack, parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    EVOX_CHECK(NotImplementedError, !needs_derivative(arguments[i]), short_name(op).substr(1),
               parameters[i].name(),
               " has a gradient that is being recorded, expected none, since "
               "this operator has no derivative. Detach it, or use torch.no_grad()");
  }
  route_derivative(nullptr, op, keys, stack);
}

template <bool kIsCuda, bool kHasComposite>
void fall_back(const c10::OperatorHandle& op, Stack* stack) {
  warn_of_fallback(kIsCuda);
  kHasComposite ? run_composite(op, stack) : run_on_cpu(op, stack);
}

}  // namespace

void run_composite(const c10::OperatorHandle& op, Stack* stack) {
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

void route_derivative(AutogradKernel* in_eager,
                      const c10::OperatorHandle& op,
                      c10::DispatchKeySet keys,
                      Stack* stack) {
  // Every tracer and tensor subclass has one of these.
  constexpr c10::DispatchKeySet kWatched(
      {c10::DispatchKey::Python, c10::DispatchKey::Functionalize});
  const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
  if (std::none_of(arguments.begin(), arguments.end(), needs_derivative)) {
    const at::AutoDispatchBelowADInplaceOrView guard;
    op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
  } else if (in_eager != nullptr && !keys.has_any(kWatched)) {
    in_eager(op, keys, stack);
  } else {
    run_composite(op, stack);
  }
}

Operator::Operator(torch::Library& library, const std::string& schema, Purity purity)
    : library_(&library), name_(schema.substr(0, schema.find('('))), purity_(purity) {
  std::vector tags{at::Tag::pt2_compliant_tag};
  auto aliasing = c10::AliasAnalysisKind::FROM_SCHEMA;
  if (purity == Purity::kRandom) {
    // These stop torch.compile and TorchScript from merging two calls.
    tags.push_back(at::Tag::nondeterministic_seeded);
    aliasing = c10::AliasAnalysisKind::CONSERVATIVE;
  }
  library.def(torch::schema(schema.c_str(), aliasing), std::as_const(tags));
}

void Operator::fall_back_on_other_devices() {
  const auto fall_back_on = [&]<bool kIsCuda>(Key key) {
    has_composite_ ? implement({key}, Boxed<fall_back<kIsCuda, true>>{})
                   : implement({key}, Boxed<fall_back<kIsCuda, false>>{});
  };
  for (const Key key : keys_without_kernels()) {
    key == Key::CUDA ? fall_back_on.operator()<true>(key) : fall_back_on.operator()<false>(key);
  }
}

Operator& Operator::without_derivative() {
  library_->impl(name_.c_str(), Key::Autograd, torch::CppFunction::makeFallthrough());
  return *this;
}

Operator& Operator::refusing_derivative() {
  return autograd(Boxed<refuse_derivative>{});
}

Operator& Operator::batched_by_composite() {
  // FuncTorchVmapMode is reached even when no argument is batched.
  if (purity_ == Purity::kRandom) {
    implement({Key::FuncTorchVmapMode}, Boxed<run_composite>{});
  }
  return implement({Key::FuncTorchBatched}, Boxed<run_composite>{});
}

Operator& Operator::legacy_batched_by_composite() {
  return implement({Key::Batched}, Boxed<run_composite>{});
}

c10::OperatorHandle find_overload(const std::string& name, const std::string& overload) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(("evox_ops::" + name).c_str(),
                                                        overload.c_str());
}

Name short_name(const c10::OperatorHandle& op) {
  const Name name = op.operator_name().name;
  return name.substr(name.rfind(':') + 1);
}

}  // namespace evox_ops::ops
