// The .simd.cpp files hold the inner loops, and are compiled once per instruction set.
// Each exports only function templates on `Isa` that return pointers to its loops, so no code for
// one instruction set has a name that another could be linked to.
#pragma once

#include <cstdint>

namespace evox_ops::cpu {

enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

// The best instruction set that the processor has and ATEN_CPU_CAPABILITY allows.
Isa active_isa();

// Set when the library loads, and by the tests to take the other vendors' branches.
inline constinit bool is_intel = false;

}  // namespace evox_ops::cpu

// A loop's instance for the active instruction set. The default argument of its template is the
// widest set that it has, which tools/sources.py reads too. Loops that memory bounds, or that run
// between stretches of scalar code, stop at AVX2: on some processors a few wider instructions lower
// the clock for all.
// NOLINTBEGIN(bugprone-macro-parentheses): a template name takes none
#ifdef __x86_64__
#define EVOX_WIDE_LOOP_IF(repays_width, function)                              \
  (active_isa() == Isa::kBaseline                   ? function<Isa::kBaseline> \
   : active_isa() == Isa::kAvx512 && (repays_width) ? function<>               \
                                                    : function<Isa::kAvx2>)
#else
// GCC takes no template's instance after a comma.
#define EVOX_WIDE_LOOP_IF(repays_width, function) \
  ((repays_width) ? function<Isa::kBaseline> : function<Isa::kBaseline>)
#endif
#define EVOX_LOOP(function) EVOX_WIDE_LOOP_IF(true, function)
// NOLINTEND(bugprone-macro-parentheses)
