// What the elementwise kernels share. Their output is dense, and a thread writes one pack of it.
#pragma once

#include <cstdint>

#include "core/elementwise/kernels.h"
#include "cuda/base/pack.h"

namespace evox_ops::cuda {

// For kernels that find each lane's offset by itself, which takes registers.
template <class T>
inline constexpr int kStridedLanes = smaller(kLanesPerAccess<T>, 4);

// The others share a thread's fixed costs among at least this many elements.
inline constexpr int kDenseLanes = 8;

template <class T, int kLanes>
struct PackedOutput {
  static constexpr uint32_t kAllLanes = (1U << kLanes) - 1;

  T* data;  // aligned for a pack, as every new tensor is
  int64_t count;
  bool is_bool;

  PackedOutput(const Output& out, const Dims& sizes)
      : data(reinterpret_cast<T*>(out.data)),
        count(element_count(sizes)),
        is_bool(out.dtype == DType::kBool) {}

  int64_t pack_count() const {
    return ceil_div(count, kLanes);
  }

  // A selection among bytes keeps them zero or not, so bools need to be made 0 or 1 only here.
  template <int kCount>
  EVOX_INLINE Pack<T, kCount> as_stored(Pack<T, kCount> pack) const {
    if constexpr (sizeof(T) == 1) {
      if (is_bool) {
        return make_pack<kCount>([&](int lane) { return static_cast<T>(pack[lane] != 0); });
      }
    }
    return pack;
  }

  template <int kCount, class Index>
  EVOX_INLINE void write(Index first, Pack<T, kCount> pack) const {
    *reinterpret_cast<Pack<T, kCount>*>(data + first) = as_stored(pack);
  }

  // Writes the lanes that exist, and whose bit is set in `mask`.
  EVOX_INLINE void write_some(int64_t first, Pack<T, kLanes> pack, uint32_t mask) const {
    if (mask == kAllLanes && first + kLanes <= count) {
      write(first, pack);
      return;
    }
    pack = as_stored(pack);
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

}  // namespace evox_ops::cuda
