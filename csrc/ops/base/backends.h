#pragma once

#include <c10/core/DeviceType.h>

#include "core/base/backend.h"

namespace evox_ops::ops {

// Null where this build has no kernels for such a device.
const Backend* find_backend(c10::DeviceType type);

}  // namespace evox_ops::ops
