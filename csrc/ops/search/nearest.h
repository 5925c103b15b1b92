// What nearest's kernels and its derivatives share.
#pragma once

#include "core/search/kernels.h"
#include "ops/base/formula.h"

namespace evox_ops::ops {

Metric parse_metric(Name metric);

// Of _nearest.
extern const Formula kNearestFormula;

}  // namespace evox_ops::ops
