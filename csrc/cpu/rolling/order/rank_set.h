// Two sets of numbers below a limit. Each member is a bit, under a tree that answers one question.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "cpu/base/runtime.h"

namespace evox_ops::cpu {

// Finds its k-th member by stepping from the one it found last. A bit of each higher level says
// whether a word of the level below has any, so a step takes logarithmic time however far it goes.
class SteppingSet {
 public:
  void clear(size_t limit) {
    std::array<size_t, kMaxDepth + 1> starts{};
    depth_ = 0;
    for (size_t last = limit; depth_ == 0 || last > 0; last /= 64, ++depth_) {
      starts[depth_ + 1] = starts[depth_] + last / 64 + 1;
    }
    auto* words = memory_.reserve<uint64_t>(static_cast<int64_t>(starts[depth_]));
    std::fill_n(words, starts[depth_], 0);
    for (size_t level = 0; level < depth_; ++level) {
      levels_[level] = words + starts[level];
    }
    cursor_ = 0;
    below_ = 0;
    change(limit, 1);  // so that every real member has a next
  }

  // Adds a number with a change of 1, and removes a member with -1.
  void change(size_t number, int64_t change) {
    below_ += change * static_cast<int64_t>(number < cursor_);
    for (size_t level = 0; level < depth_; ++level, number /= 64) {
      const uint64_t bit = uint64_t{1} << number % 64;
      uint64_t& word = levels_[level][number / 64];
      word ^= bit;
      if ((word & ~bit) != 0) {
        break;
      }
    }
  }

  // The member with so many below it.
  size_t member(int64_t below) {
    for (; below_ > below; --below_) {
      cursor_ = last_up_to(cursor_ - 1);
    }
    for (cursor_ = first_from(cursor_); below_ < below; ++below_) {
      cursor_ = first_from(cursor_ + 1);
    }
    return cursor_;
  }

  size_t first_from(size_t number) const {
    size_t level = 0;
    for (; levels_[level][number / 64] >> number % 64 == 0; ++level) {
      number = number / 64 + 1;
    }
    number += std::countr_zero(levels_[level][number / 64] >> number % 64);
    while (level-- > 0) {
      number = number * 64 + std::countr_zero(levels_[level][number]);
    }
    return number;
  }

 private:
  static constexpr size_t kMaxDepth = 11;

  size_t last_up_to(size_t number) const {
    size_t level = 0;
    for (; levels_[level][number / 64] << (63 - number % 64) == 0; ++level) {
      number = number / 64 - 1;
    }
    number -= std::countl_zero(levels_[level][number / 64] << (63 - number % 64));
    while (level-- > 0) {
      number = number * 64 + 63 - std::countl_zero(levels_[level][number]);
    }
    return number;
  }

  Scratch memory_;
  std::array<uint64_t*, kMaxDepth> levels_{};
  size_t depth_ = 0;
  size_t cursor_ = 0;
  int64_t below_ = 0;  // the members below the cursor
};

// Counts its members below a number. The words are the leaves of a complete binary tree, in which
// each inner node counts the members under its left child.
class CountingSet {
 public:
  void clear(size_t limit) {
    leaves_ = std::bit_ceil(limit / 64 + 1);
    std::fill_n(nodes_.reserve<uint64_t>(static_cast<int64_t>(2 * leaves_)), 2 * leaves_, 0);
  }

  void change(size_t number, int64_t change) {
    auto* nodes = nodes_.data<uint64_t>();
    size_t node = leaves_ + number / 64;
    for (nodes[node] ^= uint64_t{1} << number % 64; node > 1; node /= 2) {
      nodes[node / 2] += change * (1 - node % 2);
    }
  }

  int64_t count_below(size_t number) const {
    const auto* nodes = nodes_.data<uint64_t>();
    size_t node = leaves_ + number / 64;
    uint64_t count = std::popcount(nodes[node] & ((uint64_t{1} << number % 64) - 1));
    for (; node > 1; node /= 2) {
      count += nodes[node / 2] * (node % 2);
    }
    return static_cast<int64_t>(count);
  }

 private:
  Scratch nodes_;
  size_t leaves_ = 0;
};

}  // namespace evox_ops::cpu
