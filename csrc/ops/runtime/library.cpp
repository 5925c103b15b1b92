// The namespace of all operators. Each family adds its own.

#include <ATen/Config.h>
#include <torch/library.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "cpu/base/processor.h"
#include "cpu/base/routes.h"

namespace evox_ops::ops {
namespace {

// The kernels run on torch's threads.
constexpr bool kHasOpenMp = AT_PARALLEL_OPENMP != 0;

std::tuple<std::string, bool> cpu_info() {
  const cpu::Isa isa = cpu::active_isa();
  return {isa == cpu::Isa::kAvx512 ? "avx512" : (isa == cpu::Isa::kAvx2 ? "avx2" : "baseline"),
          kHasOpenMp};
}

std::vector<int64_t> take_routes() {
  auto& [elementwise, reduce, window] = cpu::routes_taken;
  return {elementwise.exchange(0), reduce.exchange(0), window.exchange(0)};
}

void pretend_intel(std::optional<bool> is_intel) {
  cpu::is_intel = is_intel.value_or(cpu::is_made_by_intel());
}

}  // namespace

TORCH_LIBRARY(evox_ops, library) {
  pretend_intel(std::nullopt);
  library.def("_cpu_info() -> (str instruction_set, bool openmp)", cpu_info);
  library.def("_take_routes() -> int[]", take_routes);
  library.def("_pretend_intel(bool? is_intel) -> ()", pretend_intel);
}

}  // namespace evox_ops::ops
