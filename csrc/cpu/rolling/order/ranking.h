// The stable order of some elements, with NaN last. It takes two indices an element and no keys,
// half of what lexsort does, since a window may be as long as the input.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <utility>

#include "core/base/order.h"
#include "cpu/base/runtime.h"

namespace evox_ops::cpu {

template <class Index>
class Ranking {
 public:
  template <class T>
  void sort(const T* elements, int64_t count) {
    order_ = memory_.reserve<Index>(2 * count);
    ranks_ = order_ + count;
    std::iota(order_, order_ + count, Index{0});
    count <= kMaxInserted ? sort_by_insertion(elements, count) : sort_by_bytes(elements, count);
    for (int64_t rank = 0; rank < count; ++rank) {
      ranks_[order_[rank]] = static_cast<Index>(rank);
    }
    numbers_ = std::partition_point(order_, order_ + count,
                                    [&](Index i) { return !is_nan(elements[i]); }) -
               order_;
  }

  // From then on, `at` gives the first rank of each tie in place of an element.
  template <class T>
  void find_ties(const T* elements) {
    SortKey<T> tied = 0;
    Index first = 0;
    for (int64_t rank = 0; rank < numbers_; ++rank) {
      const SortKey<T> key = sort_key(elements[order_[rank]]);
      first = std::max(first, static_cast<Index>(rank * (std::exchange(tied, key) != key)));
      order_[rank] = first;
    }
  }

  Index at(size_t rank) const {
    return order_[rank];
  }
  Index rank_of(int64_t element) const {
    return ranks_[element];
  }
  bool is_of_number(Index rank) const {
    return static_cast<int64_t>(rank) < numbers_;
  }

 private:
  // Up to here, clearing the buckets would cost more.
  static constexpr int64_t kMaxInserted = 32;

  template <class T>
  void sort_by_insertion(const T* elements, int64_t count) {
    for (int64_t next = 1; next < count; ++next) {
      const SortKey<T> key = sort_key(elements[next]);
      for (int64_t i = next; i > 0 && key < sort_key(elements[order_[i - 1]]); --i) {
        std::swap(order_[i - 1], order_[i]);
      }
    }
  }

  template <class T>
  void sort_by_bytes(const T* elements, int64_t count) {
    const auto digit = [](T element, size_t byte) { return sort_key(element) >> 8 * byte & 255U; };
    std::array<std::array<Index, 256>, sizeof(T)> counts{};
    for (int64_t i = 0; i < count; ++i) {
      const T element = elements[i];
      for (size_t byte = 0; byte < sizeof(T); ++byte) {
        ++counts[byte][digit(element, byte)];
      }
    }
#pragma GCC unroll 1
    for (size_t byte = 0; byte < sizeof(T); ++byte) {
      std::array<Index, 256>& starts = counts[byte];
      if (starts[digit(elements[0], byte)] == static_cast<Index>(count)) {
        continue;
      }
      std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
      for (int64_t i = 0; i < count; ++i) {
        const Index element = order_[i];
        ranks_[starts[digit(elements[element], byte)]++] = element;
      }
      std::swap(order_, ranks_);
    }
  }

  Scratch memory_;
  Index* order_ = nullptr;
  Index* ranks_ = nullptr;
  int64_t numbers_ = 0;
};

}  // namespace evox_ops::cpu
