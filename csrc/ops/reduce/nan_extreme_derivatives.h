// The derivatives of nanmin and nanmax in eager: one node, where the composite has up to three.
#pragma once

#include "ops/base/formula.h"

namespace evox_ops::ops {

extern const Formula kNanExtremeFormula;

}  // namespace evox_ops::ops
