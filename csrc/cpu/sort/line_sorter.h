// lexsort of one line at a time. As many leading key bits as are worth having are packed above each
// element's index, and the words are radix sorted. Later keys are read only within ties.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/base/operands.h"
#include "cpu/base/runtime.h"
#include "cpu/sort/line_key.h"
#include "cpu/sort/radix_sort.h"

namespace evox_ops::cpu {

// Sorting costs several cheap operations per element.
inline constexpr int64_t kSortGrain = kGrainElements / 8;

// Calls `body(begin, end)` for ranges of `count` lines. With fewer long lines than threads, the
// threads are left to share each line.
template <class Body>
void for_lines(int64_t count, int64_t length, const Body& body) {
  if (count < thread_count() && length > kGrainElements) {
    body(0, count);
  } else {
    parallel_for(count, ceil_div(kSortGrain, length), body);
  }
}

class LineSorter {
 public:
  // The first key is the primary one. The caller may point the keys at another line between calls.
  LineSorter(const std::vector<LineKey>& keys, int64_t length);

  void sort(int64_t* order);

 private:
  struct Packing {
    int low_bit;      // keys fill the bits from here up
    size_t next_key;  // the first key that is not wholly in the words
  };

  // Words that agree in every key before `key`.
  struct Tie {
    Words words;
    size_t key;
  };

  void sort_in_buckets(Words words, uint64_t* spare, Packing packing);
  void finish_sorting(Words words, uint64_t* spare, Packing packing);
  void find_ties(Words words, Packing packing);
  void sort_by_insertion(Tie tie) const;
  Packing pack(Tie tie);
  const std::byte* read_key(const LineKey& key, Words words);

  const std::vector<LineKey>* keys_;
  int64_t length_;
  int index_bits_;
  uint64_t index_mask_;
  int64_t lines_since_monotone_ = 1;  // a look can save little on one short line
  RadixSorter radix_;
  std::vector<Tie> ties_;
  Scratch spare_;
  Scratch gathered_;
};

}  // namespace evox_ops::cpu
