// Which of the builds of the inner loops this processor can run.
#pragma once

#include "cpu/base/isa.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace evox_ops::cpu {

// Asks for every extension that setup.py compiles a set with. A virtual machine may hide any one.
inline Isa best_supported_isa() {
#ifdef __x86_64__
  // Clang's __builtin_cpu_supports knows F16C only from version 19.
  unsigned other = 0;
  unsigned features = 0;
  __get_cpuid(1, &other, &other, &features, &other);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2") && (features & bit_F16C) != 0) {
    const bool has_avx512 =
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
    return has_avx512 ? Isa::kAvx512 : Isa::kAvx2;
  }
#endif
  return Isa::kBaseline;
}

inline bool is_made_by_intel() {
#ifdef __x86_64__
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

}  // namespace evox_ops::cpu
