// A vector whose first elements need no allocation. A small call would otherwise spend a quarter of
// its time on allocating lists of dims. c10::SmallVector would tie the kernels to torch.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

namespace evox_ops {

template <class T, size_t kInline = 6>
class SmallVector {
 public:
  SmallVector() = default;
  explicit SmallVector(size_t size) : size_(size), spilled_(size > kInline ? size : 0) {}
  explicit SmallVector(std::span<const T> items) : SmallVector(items.size()) {
    std::copy(items.begin(), items.end(), begin());
  }
  SmallVector(std::initializer_list<T> items) : SmallVector(std::span(items)) {}

  T* begin() {
    return spilled_.empty() ? near_.data() : spilled_.data();
  }
  const T* begin() const {
    return spilled_.empty() ? near_.data() : spilled_.data();
  }
  T* end() {
    return begin() + size_;
  }
  const T* end() const {
    return begin() + size_;
  }
  T& operator[](size_t index) {
    return begin()[index];
  }
  const T& operator[](size_t index) const {
    return begin()[index];
  }
  const T& back() const {
    return end()[-1];
  }
  size_t size() const {
    return size_;
  }
  bool empty() const {
    return size_ == 0;
  }

  void push_back(T item) {
    if (spilled_.empty() && size_ == kInline) {
      spilled_.assign(near_.begin(), near_.end());
    }
    spilled_.empty() ? void(near_[size_] = std::move(item)) : spilled_.push_back(std::move(item));
    ++size_;
  }

 private:
  size_t size_ = 0;
  std::array<T, kInline> near_{};
  std::vector<T> spilled_;  // all the elements, or none
};

}  // namespace evox_ops
