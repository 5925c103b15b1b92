// Records which routes the kernels take, so that a test can show that it reaches each one.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace evox_ops::cpu {

enum class Family : uint8_t { kElementwise, kReduce, kWindow };

// For each family, a bit for each member of its enum.
inline constinit std::array<std::atomic<uint32_t>, 3> routes_taken{};

template <class Route>
Route recorded(Family family, Route route) {
  std::atomic<uint32_t>& taken = routes_taken.at(static_cast<size_t>(family));
  const uint32_t bit = 1U << static_cast<unsigned>(route);
  // Only reading keeps the threads from contending.
  if ((taken.load(std::memory_order_relaxed) & bit) == 0) {
    taken |= bit;
  }
  return route;
}

}  // namespace evox_ops::cpu
