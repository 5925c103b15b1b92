// The inputs of a kernel that walks over one shape, each read where it lies.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/operands.h"
#include "cuda/base/indexing.h"
#include "cuda/base/pack.h"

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
                          lies_in_packs(input, layout)};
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
    return fetch<T>(operands_[operand], locate(operands_[operand], first));
  }

  // The pack of `function(element)`, for elements of the operand's own type.
  template <class Function>
  EVOX_INLINE auto map(int operand, int64_t first, const Function& function) const {
    const Places places = locate(operands_[operand], first);
    return visit_stored(dtype(operand), [&]<class T>() {
      const Pack<T, kLanes> elements = fetch<T>(operands_[operand], places);
      return make_pack<kLanes>([&](int lane) { return function(elements[lane]); });
    });
  }

 private:
  struct Operand {
    const std::byte* data;
    Bits128 constant;
    Nest nest;
    DType dtype;
    bool lies_in_packs;
  };

  struct Places {
    bool is_pack;  // if so, only the first offset is known
    Pack<int64_t, kLanes> offsets;
  };

  EVOX_INLINE Places locate(const Operand& source, int64_t first) const {
    if (kLanes == 1 || (source.lies_in_packs && first + kLanes <= element_count_)) {
      return {true, {loops_.offset(source.nest, first)}};
    }
    const auto indices =
        make_pack<kLanes>([&](int lane) { return smaller(first + lane, element_count_ - 1); });
    return {false, loops_.offsets(source.nest, indices)};
  }

  template <class T>
  static EVOX_INLINE Pack<T, kLanes> fetch(const Operand& source, const Places& places) {
    if (source.data == nullptr) {
      return make_pack<kLanes>([&](int /*lane*/) { return load<T>(&source.constant); });
    }
    const auto* elements = reinterpret_cast<const T*>(source.data);
    if (places.is_pack) {
      return *reinterpret_cast<const Pack<T, kLanes>*>(elements + places.offsets[0]);
    }
    return make_pack<kLanes>([&](int lane) { return elements[places.offsets[lane]]; });
  }

  // Whether every whole pack is contiguous and aligned.
  static bool lies_in_packs(const Input& input, const Layout& layout) {
    const auto& loops = layout.loops();
    if (kLanes == 1 || loops.empty() || loops[0].strides[1] != 1 || !is_aligned(input, kLanes)) {
      return false;
    }
    return std::all_of(loops.begin() + 1, loops.end(), [&](const Layout::Loop& outer) {
      return loops[0].size % kLanes == 0 && outer.strides[1] % kLanes == 0;
    });
  }

  Operand operands_[kMaxOperands]{};
  LoopTable<kSureOperands * kMaxLoops> loops_;
  int64_t element_count_ = 0;
  int size_ = 0;
};

}  // namespace evox_ops::cuda
