// Between summaries and the states of scans in float64.
#pragma once

#include "core/ewm/summary.h"

namespace evox_ops::cpu {

// Whether a scan in float64 may go on from here, as it may from a line of ordinary numbers.
bool is_ordinary(const ewm::Summary& summary);

// From the state at the end of a scan of the line that starts at this offset.
ewm::Summary summarise(const EwmCall& call, int64_t start, const ewm::Spread<double>& end);

}  // namespace evox_ops::cpu
