// Sorting of distinct 64-bit words whose bits below `low_bit` already ascend.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/base/runtime.h"
#include "cpu/sort/loops.h"

namespace evox_ops::cpu {

inline int bit_width(uint64_t value) {
  return static_cast<int>(std::bit_width(value));
}

using Words = std::span<uint64_t>;

class RadixSorter {
 public:
  // `spare` has room for as many words.
  void sort(Words words, uint64_t* spare, int low_bit);

 private:
  template <class Count>
  void sort_by_digits(Words words, uint64_t* spare, int low_bit, int high_bit);

  CountingSortLoop counting_sort_ = EVOX_LOOP(counting_sort_loop)();
  Scratch counts_;
};

// Copies the words to `target` in the stable order of their top few bits, but none below `low_bit`,
// on several threads. Returns where each bucket starts, and the end.
std::vector<int64_t> partition_by_top_bits(Words words, uint64_t* target, int low_bit);

}  // namespace evox_ops::cpu
