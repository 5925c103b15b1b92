// The inner loop of ewm.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/base/block.h"
#include "cpu/base/isa.h"
#include "cpu/ewm/fading.h"

namespace evox_ops::cpu {

// Tiles are padded to this many columns, so that every line meets the same instructions.
inline constexpr int64_t kScanLanes = 8;

// Memory that the next transposing copy will touch: a dense run for each column of the tile. The
// loop asks for it bit by bit, so that it arrives meanwhile. It need not be valid.
struct Upcoming {
  const std::byte* data;
  int64_t offset;  // this and the pitch count elements
  int64_t pitch;
  int64_t element_size;  // 0 for none
};

// Each column is scanned by itself. Elements are float32 or float64.
struct ScanTile {
  const std::byte* inputs[kMostScanInputs];
  std::byte* out;  // null if only the states are wanted
  bool reads_float32;
  bool writes_float32;
  int64_t pitch;  // negative to scan upwards
  Extent extent;
  double* states;  // a dense row for each field
  // Set to 1 for each column that float64 arithmetic does not suit.
  double* marks;
  double least_huge;
  Upcoming upcoming[1 + kMostScanInputs];  // the output, and each input
};

using ScanLoop = void (*)(const ScanTile& tile, const Ewm& ewm);

template <Isa = Isa::kAvx512>
ScanLoop scan_loop(const EwmCall& call);

// Rolled up, these loops would take each state through the stack.
template <class State, class V>
static EVOX_INLINE State load_fields(const double* column, int64_t pitch) {
  ewm::Fields<State, V> fields;
#pragma GCC unroll 16
  for (int i = 0; i < fields.kCount; ++i) {
    fields.at[i] = load<V>(column + i * pitch);
  }
  return bit_cast<State>(fields);
}

template <class V, class State>
static EVOX_INLINE void store_fields(double* column, int64_t pitch, const State& state) {
  const auto fields = bit_cast<ewm::Fields<State, V>>(state);
#pragma GCC unroll 16
  for (int i = 0; i < fields.kCount; ++i) {
    store(column + i * pitch, fields.at[i]);
  }
}

}  // namespace evox_ops::cpu
