// The namespace of all operators. Each family adds its own.

#include <torch/library.h>

#include <string>
#include <tuple>

#include "cpu/simd/isa.h"

namespace evox_ops::ops {
namespace {

#ifdef _OPENMP
constexpr bool kHasOpenMp = true;
#else
constexpr bool kHasOpenMp = false;
#endif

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
