// The inputs of a kernel that walks over one shape, each read where it lies.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/operands.h"
#include "cuda/base/indexing.h"
#include "cuda/base/pack.h"
#include "cuda/base/words.h"

namespace evox_ops::cuda {

// Whether a tensor starts where a pack of its elements may.
inline bool is_aligned(const Input& input, int lanes) {
  const auto bytes = smaller<uintptr_t>(lanes * size_of(input.dtype), kAccessBytes);
  return reinterpret_cast<uintptr_t>(input.data) % bytes == 0;
}

// Up to kMaxOperands inputs, read kLanes consecutive elements at a time. The first kSureOperands
// find room whatever their layouts.
template <int kMaxOperands, int kLanes = 1, int kSureOperands = smaller(kMaxOperands, 3)>
class Operands {
 public:
  // `order` holds the dense strides by which elements are numbered. Returns false if the table is
  // full.
  bool add(const Input& input, const Dims& sizes, const Dims& order) {
    const Layout layout = layout_in_order(sizes, order, input.strides);
    if (size_ == kMaxOperands || (size_ >= kSureOperands && !loops_.has_room_for(layout))) {
      return false;
    }
    operands_[size_++] = {input.data, input.constant, loops_.add(layout, 1), input.dtype,
                          lanes_of(input, layout)};
    element_count_ = layout.count();
    return true;
  }

  EVOX_INLINE int size() const {
    return size_;
  }
  EVOX_INLINE DType dtype(int operand) const {
    return operands_[operand].dtype;
  }

  // The elements from `first` on, a multiple of kLanes. T is as wide as the operand's dtype. Lanes
  // past the end repeat the last element.
  template <class T>
  EVOX_INLINE Pack<T, kLanes> read(int operand, int64_t first) const {
    return unpack<T>(read_words<T>(operand, first));
  }

  template <class T>
  EVOX_INLINE Words<T, kLanes> read_words(int operand, int64_t first) const {
    const Operand& source = operands_[operand];
    return collect(source, first, [&](auto where) { return fetch<T>(source, where); });
  }

  // The pack of `function(element)`, for elements of the operand's own type.
  template <class Function>
  EVOX_INLINE auto map(int operand, int64_t first, const Function& function) const {
    const Operand& source = operands_[operand];
    return collect(source, first, [&](auto where) {
      return visit_stored(source.dtype, [&]<class T>() {
        const auto elements = unpack<T>(fetch<T>(source, where));
        return make_pack<decltype(elements)::kSize>(
            [&](int lane) { return function(elements[lane]); });
      });
    });
  }

 private:
  // How the lanes of every whole pack lie. Adjacent ones are aligned too.
  enum class Lanes : uint8_t { kAnywhere, kAdjacent, kInOnePlace };

  // Lanes that lie anywhere are found a group at a time, since their offsets take many registers.
  static constexpr int kGroupLanes = smaller(kLanes, 4);
  static constexpr int kGroups = kLanes / kGroupLanes;

  struct Operand {
    const std::byte* data;
    Bits128 constant;
    Nest nest;
    DType dtype;
    Lanes lanes;
  };

  // Joins the lanes that `get` gives for the offset of a pack, or for the offsets of each group.
  template <class Get>
  EVOX_INLINE auto collect(const Operand& source, int64_t first, const Get& get) const {
    if constexpr (kLanes > 1) {
      if (source.lanes == Lanes::kAnywhere ||
          (source.lanes == Lanes::kAdjacent && first + kLanes > element_count_)) {
        Pack<decltype(get(Pack<int64_t, kGroupLanes>{})), kGroups> groups{};
        EVOX_NO_UNROLL
        for (int start = 0; start < kLanes; start += kGroupLanes) {
          const auto indices = make_pack<kGroupLanes>(
              [&](int lane) { return smaller(first + start + lane, element_count_ - 1); });
          const auto last = get(loops_.offsets(source.nest, indices));
          // They move down, since registers cannot be indexed.
          groups =
              make_pack<kGroups>([&](int i) { return i + 1 < kGroups ? groups[i + 1] : last; });
        }
        return bit_cast<decltype(get(first))>(groups);
      }
    }
    return get(loops_.offset(source.nest, first));
  }

  template <class T>
  static EVOX_INLINE Words<T, kLanes> fetch(const Operand& source, int64_t offset) {
    const auto* elements = reinterpret_cast<const T*>(source.data);
    if (elements == nullptr || (kLanes > 1 && source.lanes == Lanes::kInOnePlace)) {
      const T element = elements != nullptr ? elements[offset] : load<T>(&source.constant);
      return repeat_in_words<T, kLanes>(element);
    }
    return load_words<T, kLanes>(elements + offset);
  }

  template <class T>
  static EVOX_INLINE auto fetch(const Operand& source, const Pack<int64_t, kGroupLanes>& offsets) {
    const auto* elements = reinterpret_cast<const T*>(source.data);
    return make_words<T, kGroupLanes>([&](int lane) { return elements[offsets[lane]]; });
  }

  // A constant's strides are 0, so it lies in one place.
  static Lanes lanes_of(const Input& input, const Layout& layout) {
    const auto& loops = layout.loops();
    if (loops.size() > 1 && loops[0].size % kLanes != 0) {
      return Lanes::kAnywhere;
    }
    if (loops.empty() || loops[0].strides[1] == 0) {
      return Lanes::kInOnePlace;
    }
    const auto keeps_alignment = [](const Layout::Loop& outer) {
      return outer.strides[1] % kLanes == 0;
    };
    return loops[0].strides[1] == 1 && is_aligned(input, kLanes) &&
                   std::all_of(loops.begin() + 1, loops.end(), keeps_alignment)
               ? Lanes::kAdjacent
               : Lanes::kAnywhere;
  }

  Operand operands_[kMaxOperands]{};
  LoopTable<kSureOperands * kMaxLoops> loops_;
  int64_t element_count_ = 0;
  int size_ = 0;
};

}  // namespace evox_ops::cuda
