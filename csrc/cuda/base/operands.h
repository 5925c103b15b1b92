// The inputs of a kernel that walks over one shape, each read where it lies.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/base/operands.h"
#include "cuda/base/indexing.h"
#include "cuda/base/pack.h"

namespace evox_ops::cuda {

// Up to kMaxOperands inputs, read kLanes consecutive elements at a time.
template <int kMaxOperands, int kLanes = 1>
class Operands {
 public:
  // `order` holds the dense strides by which elements are numbered. Returns false if the table is
  // full, which it never is before the fourth operand or its last.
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
    const Operand& source = operands_[operand];
    if (source.data == nullptr) {
      const T constant = load<T>(&source.constant);
      return make_pack<kLanes>([&](int /*lane*/) { return constant; });
    }
    const auto* elements = reinterpret_cast<const T*>(source.data);
    if (source.lies_in_packs && first + kLanes <= element_count_) {
      return *reinterpret_cast<const Pack<T, kLanes>*>(elements +
                                                       loops_.offset(source.nest, first));
    }
    return make_pack<kLanes>([&](int lane) {
      return elements[loops_.offset(source.nest, smaller(first + lane, element_count_ - 1))];
    });
  }

  // The pack of `function(element)`, for elements of the operand's own type.
  template <class Function>
  EVOX_INLINE auto map(int operand, int64_t first, const Function& function) const {
    return visit_stored(dtype(operand), [&]<class T>() {
      const Pack<T, kLanes> elements = read<T>(operand, first);
      return make_pack<kLanes>([&](int lane) { return function(elements[lane]); });
    });
  }

 private:
  static constexpr int kSureOperands = smaller(kMaxOperands, 3);

  struct Operand {
    const std::byte* data;
    Bits128 constant;
    Nest nest;
    DType dtype;
    bool lies_in_packs;
  };

  // Whether every whole pack is contiguous and aligned.
  static bool lies_in_packs(const Input& input, const Layout& layout) {
    const auto& loops = layout.loops();
    const auto alignment = smaller<uintptr_t>(kLanes * size_of(input.dtype), kAccessBytes);
    if (kLanes == 1 || loops.empty() || loops[0].strides[1] != 1 ||
        reinterpret_cast<uintptr_t>(input.data) % alignment != 0) {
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
