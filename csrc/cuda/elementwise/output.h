// What the elementwise kernels share. Their output is dense, and a thread writes one pack of it.
#pragma once

#include <cstdint>

#include "core/elementwise/kernels.h"
#include "cuda/base/words.h"

namespace evox_ops::cuda {

// Kernels that need no loop nest have the registers to share a thread's fixed costs more widely.
template <class T>
inline constexpr int kDenseLanes = larger(kLanesPerAccess<T>, 8);

template <class T, int kLanes>
struct PackedOutput {
  static constexpr uint32_t kAllLanes = (1U << kLanes) - 1;

  T* data = nullptr;  // aligned for a pack, as every new tensor is
  int64_t count = 0;
  bool is_bool = false;

  PackedOutput() = default;
  PackedOutput(const Output& out, const Dims& sizes)
      : data(reinterpret_cast<T*>(out.data)),
        count(element_count(sizes)),
        is_bool(out.dtype == DType::kBool) {}

  int64_t pack_count() const {
    return ceil_div(count, kLanes);
  }

  // A selection among bytes keeps them zero or not, so bools need to be made 0 or 1 only here.
  template <class Word, int kCount>
  EVOX_INLINE Pack<Word, kCount> as_stored(Pack<Word, kCount> words) const {
    if constexpr (sizeof(T) == 1) {
      if (is_bool) {
        return make_pack<kCount>(
            [&](int word) { return static_cast<Word>(flag_nonzero<T>(words[word])); });
      }
    }
    return words;
  }

  // Writes a whole pack, or one element.
  template <class Index, class Packed>
  EVOX_INLINE void write(Index first, Packed words) const {
    *reinterpret_cast<Packed*>(data + first) = as_stored(words);
  }

  // Writes the lanes that exist, and whose bit is set in `mask`.
  EVOX_INLINE void write_some(int64_t first, Words<T, kLanes> words, uint32_t mask) const {
    if (mask == kAllLanes && first + kLanes <= count) {
      write(first, words);
      return;
    }
    const auto pack = unpack<T>(as_stored(words));
    EVOX_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      if ((mask >> lane & 1U) != 0 && first + lane < count) {
        data[first + lane] = pack[lane];
      }
    }
  }
};

// Numbers an output's elements with 32 bits. Those past the last whole pack get a thread each, so
// that no pack needs a mask.
template <int kLanes>
class NarrowPacks {
 public:
  explicit NarrowPacks(int64_t count)
      : whole_(static_cast<uint32_t>(count / kLanes)),
        rest_(static_cast<uint32_t>(count % kLanes)) {}

  int64_t thread_count() const {
    return int64_t{whole_} + rest_;
  }

  // Calls `work.template operator()<lanes>(first element)`.
  template <class Work>
  EVOX_INLINE void visit(int64_t thread, const Work& work) const {
    const auto index = static_cast<uint32_t>(thread);
    if (index < whole_) {
      work.template operator()<kLanes>(index * kLanes);
    } else {
      work.template operator()<1>(whole_ * (kLanes - 1) + index);
    }
  }

 private:
  uint32_t whole_;
  uint32_t rest_;
};

void choose(const Dims& sizes, const Input& label, Inputs values, const Output& out);
void split_by_pick(Selection selection, const Dims& sizes, Inputs operands, Outputs outs);

}  // namespace evox_ops::cuda
