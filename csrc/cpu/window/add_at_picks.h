// The last step in the gradient of a max or min window.
#pragma once

#include <cstdint>

namespace evox_ops::cpu {

// Adds each value to sums[pick], unless its pick is negative. Neighbouring windows tend to share a
// pick, and each addition would wait for the last one's store. So distant parts take turns.
template <class T>
void add_at_picks(T* sums, const int64_t* picks, const T* values, int64_t count) {
  constexpr int64_t kParts = 4;
  T dropped{};
  const auto add = [&](int64_t i) { *(picks[i] < 0 ? &dropped : sums + picks[i]) += values[i]; };
  const int64_t length = count / kParts;
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t part = 0; part < kParts; ++part) {
      add(part * length + i);
    }
  }
  for (int64_t i = kParts * length; i < count; ++i) {
    add(i);
  }
}

}  // namespace evox_ops::cpu
