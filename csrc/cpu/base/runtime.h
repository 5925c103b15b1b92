// What the CPU kernels need from their host. ops/runtime/cpu.cpp supplies it from torch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace evox_ops::cpu {

// A thread is worth waking for about this many cheap element operations.
inline constexpr int64_t kGrainElements = int64_t{1} << 16;

void run_in_parallel(int64_t count,
                     int64_t grain,
                     const std::function<void(int64_t, int64_t)>& body);

// Calls `body(begin, end)` on disjoint ranges that cover [0, count), on several threads if count
// exceeds `grain`. Inside another such loop it runs on the calling thread.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  // A std::function allocates nothing for a reference.
  run_in_parallel(count, grain, std::cref(body));
}

// How many threads a parallel_for would have here.
int64_t thread_count();

// Uninitialised memory, aligned to a cache line.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

  // Makes room for `bytes`, dropping the contents if it has to grow.
  template <class T = std::byte>
  T* reserve(int64_t count) {
    const int64_t bytes = count * int64_t{sizeof(T)};
    if (bytes > bytes_) {
      *this = Scratch();
      *this = Scratch(bytes);
    }
    return data<T>();
  }

 private:
  std::unique_ptr<void, void (*)(void*)> owner_{nullptr, nullptr};
  void* data_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace evox_ops::cpu
