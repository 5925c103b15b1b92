// switch. Only the values that a label picks are read.

#include <algorithm>
#include <cmath>

#include "cuda/base/operands.h"
#include "cuda/elementwise/output.h"

namespace evox_ops::cuda {
namespace {

// For any layout. Copies the elements whose label picks one of the values that it holds, which
// start at `first_choice`.
template <class T>
struct Choose {
  static constexpr int kLanes = kStridedLanes<T>;
  static constexpr int kLabel = 0;

  PackedOutput<T, kLanes> out;
  int32_t first_choice;
  int32_t last_choice;
  Operands<25, kLanes> operands{};  // the label, then the values

  EVOX_INLINE void operator()(int64_t index) const {
    const int64_t first = index * kLanes;
    const auto choices = operands.map(
        kLabel, first, [&](auto label) { return label_to_choice(label, last_choice); });
    Pack<T, kLanes> results{};
    uint32_t filled = 0;
    EVOX_NO_UNROLL
    for (int value = 1; value < operands.size(); ++value) {
      uint32_t picks = 0;
      EVOX_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) {
        picks |= static_cast<uint32_t>(choices[lane] == first_choice + value - 1) << lane;
      }
      if (picks != 0) {
        const auto candidates = operands.template read<T>(value, first);
        results = make_pack<kLanes>(
            [&](int lane) { return (picks >> lane & 1U) != 0 ? candidates[lane] : results[lane]; });
        filled |= picks;
      }
    }
    out.write_some(first, results, filled);
  }
};

constexpr int kMaxDenseValues = 64;
// In place of the step of a value that travels in the parameters.
constexpr uint32_t kConstant = UINT32_MAX;

// label_to_choice, in fewer of a GPU's instructions.
template <class Label>
EVOX_INLINE int32_t choice_of(Label label, int32_t last) {
  if constexpr (kIsFloat<Label>) {
    const float bounded = fmaxf(fminf(convert_natively<float>(label), kMaxDenseValues), 0);
    return smaller(static_cast<int32_t>(ceilf(bounded)), last);
  } else if constexpr (sizeof(Label) == 8) {
    const auto high = static_cast<int32_t>(label >> 32);
    const uint32_t low = high == 0 ? static_cast<uint32_t>(label) : UINT32_MAX;
    return high < 0 ? 0 : static_cast<int32_t>(smaller<uint32_t>(low, last));
  } else {
    return label_to_choice(label, last);
  }
}

// For a label that lies as the output does and is no float64, and values that lie so too or are one
// element.
template <class T>
struct ChooseDense {
  struct Value {
    const std::byte* data;
    uint32_t step_bytes;
    T constant;
  };

  PackedOutput<T, kDenseLanes> out;
  const std::byte* labels;
  DType label_dtype;
  int32_t last_choice;
  NarrowPacks<kDenseLanes> packs{out.count};
  Value values[kMaxDenseValues]{};

  EVOX_INLINE void operator()(int64_t thread) const {
    packs.visit(thread, [&]<int kCount>(uint32_t first) {
      const auto choices = visit_stored(label_dtype, [&]<class Label>() {
        if constexpr (std::is_same_v<Label, double> || kIsExcess<Label>) {
          return Pack<int32_t, kCount>{};
        } else {
          const auto pack = *reinterpret_cast<const Pack<Label, kCount>*>(
              reinterpret_cast<const Label*>(labels) + first);
          return make_pack<kCount>([&](int lane) { return choice_of(pack[lane], last_choice); });
        }
      });
      out.write(first, make_pack<kCount>([&](int lane) {
                  const Value& value = values[choices[lane]];
                  const uint64_t bytes = uint64_t{first + lane} * value.step_bytes;
                  return value.step_bytes != kConstant ? load<T>(value.data + bytes)
                                                       : value.constant;
                }));
    });
  }
};

// The distance between an operand's elements in the output's order, or -1 if it varies.
int64_t step_of(const Input& input, const Dims& sizes, const Output& out) {
  Layout layout = layout_in_order(sizes, out.strides, input.strides);
  return layout.loops().size() <= 1 ? layout.take().strides[1] : -1;
}

bool are_dense(const Dims& sizes, const Input& label, Inputs values, const Output& out) {
  return element_count(sizes) <= max_narrow_count() && values.size() <= kMaxDenseValues &&
         label.dtype != DType::kFloat64 && step_of(label, sizes, out) == 1 &&
         is_aligned(label, kDenseLanes) &&
         std::all_of(values.begin(), values.end(), [&](const Input& value) {
           const int64_t step = step_of(value, sizes, out);
           return step == 0 || step == 1;
         });
}

}  // namespace

// One launch, unless there are more values than a kernel's parameters hold.
void choose(const Dims& sizes, const Input& label, Inputs values, const Output& out) {
  const auto count = static_cast<int32_t>(values.size());
  visit_size(size_of(out.dtype), [&]<class T>() {
    if (are_dense(sizes, label, values, out)) {
      ChooseDense<T> kernel{{out, sizes}, label.data, label.dtype, count - 1};
      for (int32_t i = 0; i < count; ++i) {
        const auto step = static_cast<uint32_t>(step_of(values[i], sizes, out) * sizeof(T));
        kernel.values[i] = {values[i].data, values[i].data != nullptr ? step : kConstant,
                            load<T>(&values[i].constant)};
      }
      launch(kernel.packs.thread_count(), kernel);
      return;
    }
    for (int32_t next = 0; next < count;) {
      Choose<T> kernel{{out, sizes}, next, count - 1};
      kernel.operands.add(label, sizes, out.strides);
      while (next < count && kernel.operands.add(values[next], sizes, out.strides)) {
        ++next;
      }
      launch(kernel.out.pack_count(), kernel);
    }
  });
}

}  // namespace evox_ops::cuda
