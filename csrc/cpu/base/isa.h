// The .cpp files in this folder hold the inner loops, and are compiled once per instruction set.
// Each exports only function templates on `Isa` that return pointers to its loops, so no code for
// one instruction set has a name that another could be linked to.
#pragma once

#include <cstdint>

namespace evox_ops::cpu {

enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

// The best instruction set that the processor has and ATEN_CPU_CAPABILITY allows.
Isa active_isa();

}  // namespace evox_ops::cpu

// The instance of a function template for the active instruction set. Loops that memory bounds, or
// that run between stretches of scalar code, stop at AVX2: on some processors a few wider
// instructions lower the clock for all. tools/sources.py lists the files that are built only so.
// NOLINTBEGIN(bugprone-macro-parentheses): a template name takes none
#ifdef __x86_64__
#define EVOX_FOR_ISA_UP_TO_AVX2(function) \
  (active_isa() >= Isa::kAvx2 ? function<Isa::kAvx2> : function<Isa::kBaseline>)
#define EVOX_FOR_ACTIVE_ISA(function) \
  (active_isa() == Isa::kAvx512 ? function<Isa::kAvx512> : EVOX_FOR_ISA_UP_TO_AVX2(function))
#else
#define EVOX_FOR_ISA_UP_TO_AVX2(function) function<Isa::kBaseline>
#define EVOX_FOR_ACTIVE_ISA(function) function<Isa::kBaseline>
#endif
// NOLINTEND(bugprone-macro-parentheses)
