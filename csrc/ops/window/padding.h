// The named paddings of reduce_window and rolling.
#pragma once

#include <cstdint>
#include <utility>

#include "ops/base/checks.h"

namespace evox_ops::ops {

enum class Padding : uint8_t { kCausal, kValid, kSame, kSameLower };

Padding parse_padding(Name op, Name name);

// The low and the high pad of a dim, for a window that spans `span` elements.
std::pair<c10::SymInt, c10::SymInt> named_pads(Padding padding,
                                               const c10::SymInt& size,
                                               const c10::SymInt& span,
                                               const c10::SymInt& stride);

}  // namespace evox_ops::ops
