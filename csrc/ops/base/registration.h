// Wires an operator to its dispatch keys. docs/design.md says why each key is needed.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <initializer_list>
#include <string>
#include <utility>

#include "ops/base/checks.h"
#include "ops/base/devices.h"

namespace evox_ops::ops {

using Stack = torch::jit::Stack;

// Marks a kernel that takes its arguments on a stack.
template <auto kKernel>
struct Boxed {};

using AutogradKernel = void(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack);

void run_composite(const c10::OperatorHandle& op, Stack* stack);

// A call that needs no derivative goes on to the fast kernel. One that does runs the composite, or
// on plain tensors `in_eager`, if that is not null.
void route_derivative(AutogradKernel* in_eager,
                      const c10::OperatorHandle& op,
                      c10::DispatchKeySet keys,
                      Stack* stack);

template <AutogradKernel* kInEager>
void differentiate_composite(const c10::OperatorHandle& op,
                             c10::DispatchKeySet keys,
                             Stack* stack) {
  route_derivative(kInEager, op, keys, stack);
}

class Operator {
 public:
  enum class Purity : uint8_t { kPure, kRandom };

  Operator(torch::Library& library, const std::string& schema, Purity purity = Purity::kPure);

  // The same result from other operators. It gives shapes, derivatives and fusion.
  template <class Function>
  Operator& composite(Function function) {
    has_composite_ = true;
    return implement({Key::CompositeImplicitAutograd}, function);
  }

  // The fast path, which picks its back end by device. Comes after the composite, if there is one.
  // Without one it gives the shapes too, and so must leave a meta result as it is.
  // A composite that is slow unless it is compiled leaves eager derivatives to kInEager.
  template <AutogradKernel* kInEager = nullptr, class Function>
  Operator& kernel(Function function) {
    implement({Key::CPU}, function);
    if (kHasCudaKernels) {
      implement({Key::CUDA}, function);
    }
    fall_back_on_other_devices();
    if (has_composite_) {
      autograd(Boxed<differentiate_composite<kInEager>>{});
      implement({Key::Functionalize}, Boxed<run_composite>{});
    } else {
      implement({Key::Meta}, function);
    }
    return *this;
  }

  template <class Function>
  Operator& autograd(Function function) {
    return implement({Key::Autograd}, function);
  }

  // For an operator whose results have no gradient.
  Operator& without_derivative();

  // For one whose results depend on its arguments in a way that has no derivative.
  Operator& refusing_derivative();

  // Under vmap, run the composite. Other operators have a rule in evox_ops/_ops.
  Operator& batched_by_composite();

  // The same for the older vmap of torch.autograd, whose fallback takes no list of tensors.
  Operator& legacy_batched_by_composite();

  // For an operator that only passes its call on to another, under every transform. torch.jit.trace
  // records that one, since it knows no device and no nested list.
  template <auto kRespell>
  Operator& respelled_by() {
    return composite(Boxed<kRespell>{})
        .batched_by_composite()
        .implement({Key::Tracer}, Boxed<run_composite>{});
  }

 private:
  using Key = c10::DispatchKey;

  template <class Function>
  Operator& implement(std::initializer_list<Key> keys, Function function) {
    for (const Key key : keys) {
      library_->impl(name_.c_str(), torch::dispatch(key, wrap(function)));
    }
    return *this;
  }

  template <class Function>
  static torch::CppFunction wrap(Function function) {
    return torch::CppFunction(std::move(function));
  }

  template <auto kKernel>
  static torch::CppFunction wrap(Boxed<kKernel> /*kernel*/) {
    return torch::CppFunction::makeFromBoxedFunction<kKernel>();
  }

  // By the composite if there is one, and else on the CPU.
  void fall_back_on_other_devices();

  torch::Library* library_;
  std::string name_;
  bool has_composite_ = false;
  Purity purity_;
};

// "clamp" for any overload of evox_ops::clamp.
Name short_name(const c10::OperatorHandle& op);

// A handle for calling one of our operators, such as "_reduce", through the dispatcher.
c10::OperatorHandle find_overload(const std::string& name, const std::string& overload);

template <class Signature>
c10::TypedOperatorHandle<Signature> find_operator(const std::string& name) {
  return find_overload(name, "").typed<Signature>();
}

}  // namespace evox_ops::ops
