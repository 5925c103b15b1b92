// The picks of small windows over one or two dims of [outer, rows, columns, channels], as in max
// pooling of channels-last images. Each window is read where it lies, so no index is stored twice.
#pragma once

#include "core/window/kernels.h"

namespace evox_ops::cpu {

void pick_across_channels(const WindowCall& call);

}  // namespace evox_ops::cpu
