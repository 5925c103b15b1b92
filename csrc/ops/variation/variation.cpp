// simulated_binary, polynomial_mutation, differential_trial and swarm_step: their schemas, and the
// way from a public call to a private one, which takes seeds and only tensors.

#include <string>
#include <utility>

#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"
#include "ops/random/seeds.h"
#include "ops/variation/kernel.h"

namespace evox_ops::ops {
namespace {

constexpr VariationParameter kX{"x", Role::kGenes};
constexpr VariationParameter kLb{"lb", Role::kLowerBound};
constexpr VariationParameter kUb{"ub", Role::kUpperBound};

constexpr VariationParameter kCrossoverParameters[] = {
    kX, {"pro_c", Role::kProbability, "1.0"}, {"dis_c", Role::kMagnitude, "20.0"}};
constexpr VariationParameter kMutationParameters[] = {
    kX, kLb, kUb, {"pro_m", Role::kMagnitude, "1.0"}, {"dis_m", Role::kMagnitude, "20.0"}};
constexpr VariationParameter kTrialParameters[] = {
    kX, {"donors", Role::kDonors}, {"weight", Role::kFactor}, {"rate", Role::kProbability}, kLb,
    kUb};
constexpr VariationParameter kSwarmParameters[] = {kX,
                                                   {"velocity", Role::kGenes},
                                                   {"personal_best", Role::kGenes},
                                                   {"global_best", Role::kGenes},
                                                   {"w", Role::kFactor},
                                                   {"phi_p", Role::kFactor},
                                                   {"phi_g", Role::kFactor},
                                                   kLb,
                                                   kUb};

constexpr VariationSignature kCrossover{"simulated_binary", Variation::kSimulatedBinary,
                                        kCrossoverParameters};
constexpr VariationSignature kMutation{"polynomial_mutation", Variation::kPolynomialMutation,
                                       kMutationParameters};
constexpr VariationSignature kTrial{"differential_trial", Variation::kDifferentialTrial,
                                    kTrialParameters};
constexpr VariationSignature kSwarm{"swarm_step", Variation::kSwarmStep, kSwarmParameters};

void replace_with_results(Stack& stack, size_t argument_count, VariationResults results) {
  torch::jit::drop(stack, argument_count);
  for (Tensor& result : results) {
    if (result.defined()) {
      stack.emplace_back(std::move(result));
    }
  }
}

// The stack ends in the seeds and the arguments.
void run_private(const VariationSignature& signature, Stack& stack) {
  const auto given = torch::jit::last(stack, 1 + signature.parameters.size());
  const VariationArguments arguments = given.slice(1);
  check_variation(signature, arguments);
  const Tensor& x = arguments[0].toTensor();
  check_seeds(signature.op, given[0].toTensor(), x.sym_sizes().slice(0, x.dim() - 2), x.device());
  const Tensor seeds = x.is_meta() ? Tensor() : given[0].toTensor().contiguous();
  replace_with_results(stack, given.size(),
                       x.is_meta()
                           ? vary(signature, arguments, nullptr, 0)
                           : vary(signature, arguments, seeds.const_data_ptr(), seeds.numel()));
}

// The stack ends in the arguments and the generator.
void run_public(const VariationSignature& signature,
                const c10::OperatorHandle& private_op,
                Stack& stack) {
  const auto generator = torch::jit::pop(stack).toOptional<at::Generator>();
  const VariationArguments arguments = torch::jit::last(stack, signature.parameters.size());
  check_variation(signature, arguments);
  check_variation_numbers(signature, arguments);
  const Tensor x = arguments[0].toTensor();
  check_generator(signature.op, generator, x.device());
  if (is_unwatched(arguments)) {
    const uint64_t seed = draw_plain_seed(generator);
    replace_with_results(stack, arguments.size(), vary(signature, arguments, &seed, 1));
    return;
  }
  // In eager a number travels in the kernel's parameters. A CUDA graph can hold no CPU tensor.
  const at::Device home = is_captured(x) ? x.device() : at::kCPU;
  const auto first = stack.end() - std::ssize(arguments);
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    if (!first[i].isTensor()) {
      const at::ScalarType dtype = working_dtype(signature.parameters[i].role, x);
      first[i] = to_tensor(first[i], at::TensorOptions(dtype).device(home));
    }
  }
  stack.emplace(first, draw_seed(generator, x.device()));
  private_op.callBoxed(stack);
}

template <const VariationSignature& kSignature>
void boxed_private(const c10::OperatorHandle& /*op*/, Stack* stack) {
  run_private(kSignature, *stack);
}

template <const VariationSignature& kSignature>
void boxed_public(const c10::OperatorHandle& /*op*/, Stack* stack) {
  static const auto kPrivate = find_overload(c10::str("_", kSignature.op), "");
  run_public(kSignature, kPrivate, *stack);
}

struct Spelling {
  std::string overload;
  std::string parameters;
};

// Bit i of `numbers`, counted from the last parameter, says whether that one is a number. An
// overload is named by those types, such as ".Tensor_Scalar", but the one with only numbers is not.
Spelling spell(const VariationSignature& signature, uint32_t numbers) {
  Spelling spelling;
  bool takes_tensor = false;
  for (auto parameter = signature.parameters.rbegin(); parameter != signature.parameters.rend();
       ++parameter, numbers >>= 1U) {
    const std::string type = (numbers & 1U) != 0 ? "Scalar" : "Tensor";
    if (parameter->takes_number()) {
      spelling.overload.insert(0, "_" + type);
      takes_tensor |= type == "Tensor";
    }
    // No parameter without a default may follow one that has one.
    const bool has_default = !takes_tensor && !parameter->default_value.empty();
    spelling.parameters.insert(0, c10::str(", ", type, " ", parameter->name, has_default ? "=" : "",
                                           has_default ? parameter->default_value : ""));
  }
  return {takes_tensor ? "." + spelling.overload.substr(1) : "", spelling.parameters.substr(2)};
}

// A schema has no type for "a tensor or a number", so each mix has an overload. Tensors come
// first, since a Scalar argument accepts a one-element tensor too.
template <const VariationSignature& kSignature>
void define_variation(torch::Library& library, Name results) {
  const auto choices =
      std::ranges::count_if(kSignature.parameters, &VariationParameter::takes_number);
  for (uint32_t numbers = 0; numbers < 1U << choices; ++numbers) {
    const auto [overload, parameters] = spell(kSignature, numbers);
    Operator(library,
             c10::str(kSignature.op, overload, "(", parameters, ", Generator? generator=None) -> ",
                      results),
             Operator::Purity::kRandom)
        .respelled_by<boxed_public<kSignature>>();
  }
  Operator(library, c10::str("_", kSignature.op, "(Tensor seeds, ", spell(kSignature, 0).parameters,
                             ") -> ", results))
      .kernel(Boxed<boxed_private<kSignature>>{})
      .refusing_derivative();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  define_variation<kCrossover>(library, "Tensor");
  define_variation<kMutation>(library, "Tensor");
  define_variation<kTrial>(library, "Tensor");
  define_variation<kSwarm>(library, "(Tensor, Tensor)");
}

}  // namespace evox_ops::ops
