// One key of a line that is being sorted.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/sort/loops.h"

namespace evox_ops::cpu {

struct LineKey {
  const std::byte* data;  // the line's first element
  int64_t step;
  int64_t element_size;
  KeyLoops loops;
  // Whether many elements may tie however many bits vary, so that the next key is worth packing.
  bool is_often_tied = false;
};

// A key that points at no line yet.
inline LineKey line_key(DType dtype, int64_t step) {
  return {nullptr, step, size_of(dtype), EVOX_LOOP(key_loops)(dtype)};
}

}  // namespace evox_ops::cpu
