// The last step in the gradient of a max or min window.
#pragma once

#include <cstdint>
#include <cstring>

namespace evox_ops::cpu {

// For memory that is not in the cache, where memset's string instructions are slow on some
// processors.
template <class T>
void clear(T* sums, int64_t count) {
  constexpr int64_t kLine = 64 / sizeof(T);
  constexpr int64_t kAhead = 64 * kLine;
  int64_t i = 0;
  for (; i + kAhead < count; i += kLine) {
    __builtin_prefetch(sums + i + kAhead, /*rw=*/0, /*locality=*/2);
    memset(sums + i, 0, kLine * sizeof(T));
  }
  memset(sums + i, 0, (count - i) * sizeof(T));
}

// Adds each value to sums[pick], unless its pick is negative. Neighbouring windows tend to share a
// pick, and each addition would wait for the last one's store. So distant parts take turns.
template <class Sum, class T>
void add_at_picks(Sum* sums, const int64_t* picks, const T* values, int64_t count) {
  constexpr int64_t kParts = 4;
  Sum dropped{};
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
