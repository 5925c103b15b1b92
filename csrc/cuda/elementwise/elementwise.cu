// clamp, maximum, minimum and switch. A thread writes 16 bytes of the output, which is dense.

#include <algorithm>

#include "core/elementwise/kernels.h"
#include "cuda/base/operands.h"

namespace evox_ops::cuda {
namespace {

template <class T, int kLanes>
struct PackedOutput {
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

  // Writes the lanes whose bit is set in `mask`.
  EVOX_INLINE void write(int64_t first, Pack<T, kLanes> pack, uint32_t mask) const {
    // A selection among bytes keeps them zero or not, so bools need to be made 0 or 1 only here.
    if constexpr (sizeof(T) == 1) {
      if (is_bool) {
        pack = make_pack<kLanes>([&](int lane) { return static_cast<T>(pack[lane] != 0); });
      }
    }
    if (mask == kAllLanes && first + kLanes <= count) {
      *reinterpret_cast<Pack<T, kLanes>*>(data + first) = pack;
      return;
    }
    EVOX_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      if ((mask >> lane & 1U) != 0 && first + lane < count) {
        data[first + lane] = pack[lane];
      }
    }
  }

  static constexpr uint32_t kAllLanes = (1U << kLanes) - 1;
};

// With kConverts, operands may have any dtype, and a thread takes one element.
template <class T, bool kConverts>
struct Select {
  using Lane = typename Order<T>::Lane;
  static constexpr int kLanes = kConverts ? 1 : kLanesPerAccess<T>;

  Selection selection;
  PackedOutput<Lane, kLanes> out;
  Operands<3, kLanes> operands{};

  EVOX_INLINE void operator()(int64_t index) const {
    const int64_t first = index * kLanes;
    const auto a = read(0, first);
    const auto b = read(1, first);
    const auto c = selection == Selection::kClamp ? read(2, first) : b;
    const auto results = make_pack<kLanes>([&](int lane) {
      const Lane raised = selection == Selection::kMinimum ? a[lane] : maximum<T>(a[lane], b[lane]);
      return selection == Selection::kMaximum ? raised : minimum<T>(raised, c[lane]);
    });
    out.write(first, results, out.kAllLanes);
  }

  EVOX_INLINE Pack<Lane, kLanes> read(int operand, int64_t first) const {
    if constexpr (kConverts) {
      return operands.map(operand, first, [](auto x) { return bit_cast<Lane>(convert<T>(x)); });
    } else {
      return operands.template read<Lane>(operand, first);
    }
  }
};

template <class Kernel>
void launch_select(Selection selection,
                   const Dims& sizes,
                   const std::vector<Input>& operands,
                   const Output& out) {
  Kernel kernel{selection, {out, sizes}};
  for (const Input& operand : operands) {
    kernel.operands.add(operand, sizes, out.strides);
  }
  launch(kernel.out.pack_count(), kernel);
}

// Copies the elements whose label picks one of the values from `first_choice` on that it holds.
template <class T>
struct Choose {
  static constexpr int kLanes = kLanesPerAccess<T>;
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
    out.write(first, results, filled);
  }
};

void select(Selection selection,
            const Dims& sizes,
            const std::vector<Input>& operands,
            const Output& out) {
  const bool converts = std::any_of(operands.begin(), operands.end(),
                                    [&](const Input& input) { return input.dtype != out.dtype; });
  visit_dtype(out.dtype, [&]<class T>() {
    if (converts) {
      launch_select<Select<T, true>>(selection, sizes, operands, out);
    } else {
      launch_select<Select<T, false>>(selection, sizes, operands, out);
    }
  });
}

// One launch, unless there are more values than a kernel's parameters hold.
void choose(const Dims& sizes,
            const Input& label,
            const std::vector<Input>& values,
            const Output& out) {
  const auto count = static_cast<int32_t>(values.size());
  visit_size(size_of(out.dtype), [&]<class T>() {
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

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::ElementwiseKernels evox_ops::ElementwiseKernels::EVOX_CUDA_TABLE{cuda::select,
                                                                                 cuda::choose};
