// What the CUDA kernels need from their host. ops/runtime/cuda.cpp and radix_sort.cu supply it
// for a GPU, and tests/support/cuda_host for a run without one. Nothing here waits for the device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

struct CUstream_st;

namespace evox_ops::cuda {

CUstream_st* current_stream();

// Throws unless `status`, a cudaError_t, is a success.
void check_status(int status);

// Uninitialised device memory, aligned for any type. It may be released as soon as the last kernel
// that uses it has been launched.
std::shared_ptr<void> allocate(int64_t bytes);

template <class T>
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t count) : memory_(allocate(count * int64_t{sizeof(T)})) {}

  T* data() const {
    return static_cast<T*>(memory_.get());
  }

 private:
  std::shared_ptr<void> memory_;
};

// Keys, and the value that goes with each.
template <class Value>
struct Pairs {
  uint64_t* keys;
  Value* values;
};

// Sorts `pairs` stably by the low `bits` bits of their keys. It overwrites `spare`, and may swap
// its arrays with those of `pairs`. Value is uint32_t or uint64_t, and can hold `count`.
template <class Value>
void radix_sort(Pairs<Value>& pairs, Pairs<Value>& spare, int64_t count, int bits);

// The most elements that are numbered with 32 bits. The host run lowers it, to reach the other
// plan.
int64_t max_narrow_count();

}  // namespace evox_ops::cuda
