// The namespace of all operators. Each family adds its own.

#include <ATen/Config.h>
#include <torch/library.h>

#include <string>
#include <tuple>

#include "cpu/base/isa.h"

namespace evox_ops::ops {
namespace {

// The kernels run on torch's threads.
constexpr bool kHasOpenMp = AT_PARALLEL_OPENMP != 0;

std::tuple<std::string, bool> cpu_info() {
  const cpu::Isa isa = cpu::active_isa();
  return {isa == cpu::Isa::kAvx512 ? "avx512" : (isa == cpu::Isa::kAvx2 ? "avx2" : "baseline"),
          kHasOpenMp};
}

}  // namespace

TORCH_LIBRARY(evox_ops, library) {
  library.def("_cpu_info() -> (str instruction_set, bool openmp)", cpu_info);
}

}  // namespace evox_ops::ops
