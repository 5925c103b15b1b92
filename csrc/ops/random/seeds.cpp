#include "ops/random/seeds.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randint.h>

#include <algorithm>
#include <mutex>

#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

constexpr int64_t kSeeds = int64_t{1} << 62U;

bool is_plain(const c10::IValue& argument) {
  if (argument.isList()) {
    return std::ranges::all_of(argument.toListRef(), is_plain);
  }
  return argument.isTensor()
             ? is_plain_cpu(argument.toTensor())
             : !(argument.isSymInt() || argument.isSymFloat() || argument.isSymBool());
}

}  // namespace

void check_generator(Name op, const Generator& generator, at::Device device) {
  EVOX_CHECK(Error, !generator || device.is_meta() || generator->device().type() == device.type(),
             op, "generator is on device ", generator->device(), ", expected ", device);
}

bool is_unwatched(c10::ArrayRef<c10::IValue> arguments) {
  return (c10::impl::tls_local_dispatch_key_set().included_ - c10::default_included_set).empty() &&
         std::ranges::all_of(arguments, is_plain);
}

uint64_t draw_plain_seed(const Generator& generator) {
  auto* source = at::get_generator_or_default<at::CPUGeneratorImpl>(
      generator, at::detail::getDefaultCPUGenerator());
  const std::scoped_lock lock(source->mutex_);
  return source->random64() % kSeeds;
}

Tensor draw_seed(const Generator& generator, at::Device device) {
  const auto options = at::TensorOptions(at::kLong).device(device);
  // Inductor generates only the overload that has no generator argument.
  return generator ? at::randint(0, kSeeds, {}, generator, options)
                   : at::randint(0, kSeeds, {}, options);
}

void check_seeds(Name op, const Tensor& seeds, c10::SymIntArrayRef batch_sizes, at::Device device) {
  check_tensor(op, {"seeds"}, seeds);
  check_like(op, {"seeds"}, seeds, {"the first batch dims"},
             batch_sizes.slice(0, std::min<size_t>(seeds.dim(), batch_sizes.size())), device);
  check_dtype(op, {"seeds"}, seeds, at::kLong);
}

}  // namespace evox_ops::ops
