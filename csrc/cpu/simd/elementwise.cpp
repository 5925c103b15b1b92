#include "cpu/simd/elementwise.h"

#include "cpu/simd/vector.h"

namespace evox_ops::cpu {
namespace {

// Runs `function(a, b, c)` on all lanes.
template <class Lane, class Function>
EVOX_INLINE void map(void* out,
                     const void* a,
                     const void* b,
                     const void* c,
                     int64_t count,
                     const Function& function) {
  const auto apply = [=]<class V>(int64_t i) {
    const auto at = [i](const void* operand) {
      return load<V>(static_cast<const Lane*>(operand) + i);
    };
    store(static_cast<Lane*>(out) + i, function(at(a), at(b), at(c)));
  };
  const int64_t rest = count > kLanes<Lane> ? count % kLanes<Lane> : 0;
  for_lanes<Lane, /*kVectorsPerStep=*/4>(count - rest, apply);
  // The last vector overlaps its neighbour, and writes the same results again.
  if (rest > 0) {
    apply.template operator()<Vector<Lane>>(count - kLanes<Lane>);
  }
}

template <Selection kSelection, class T>
void select(void* out, const void* a, const void* b, const void* c, int64_t count) {
  if constexpr (!kIs16BitFloat<T>) {
    // The processor's own max and min are right unless `b` or `c` is NaN, and take half the time.
    Signed<Vector<T>> met_nan{};
    map<T>(out, a, b, c, count, [&]<class V>(V x, V y, [[maybe_unused]] V z) {
      if constexpr (kHasFloatLanes<V> && kSelection == Selection::kClamp) {
        met_nan |= (y != y) | (z != z);
      } else if constexpr (kHasFloatLanes<V>) {
        met_nan |= y != y;
      }
      if constexpr (kSelection == Selection::kClamp) {
        return smaller(larger(x, y), z);
      } else {
        return kSelection == Selection::kMaximum ? larger(x, y) : smaller(x, y);
      }
    });
    if (!is_any_set(met_nan)) {
      return;
    }
  }
  map<typename Order<T>::Lane>(out, a, b, c, count, [](auto x, auto y, auto z) {
    return apply_selection<kSelection, T>(x, y, z);
  });
}

template <class T>
void read_labels(int32_t* __restrict choices, const void* labels, int32_t last, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    choices[i] = label_to_choice(static_cast<const T*>(labels)[i], last);
  }
}

template <class T>
void blend(
    void* out, const int32_t* choices, const void* const* values, int value_count, int64_t count) {
  // The output first holds the choices, in lanes as wide as the values.
  T* __restrict result = static_cast<T*>(out);
  for (int64_t i = 0; i < count; ++i) {
    result[i] = static_cast<T>(choices[i]);
  }
  for_lanes<T>(count, [=]<class V>(int64_t i) {
    const V choice = load<V>(result + i);
    V chosen = load<V>(static_cast<const T*>(values[0]) + i);
    V candidate{};
    for (int value = 1; value < value_count; ++value) {
      candidate += 1;
      chosen = choice == candidate ? load<V>(static_cast<const T*>(values[value]) + i) : chosen;
    }
    store(result + i, chosen);
  });
}

}  // namespace

template <Isa>
SelectLoop select_loop(Selection selection, DType dtype) {
  return visit_dtype(dtype, [&]<class T>() -> SelectLoop {
    if (selection == Selection::kClamp) {
      return select<Selection::kClamp, T>;
    }
    return selection == Selection::kMaximum ? select<Selection::kMaximum, T>
                                            : select<Selection::kMinimum, T>;
  });
}

template <Isa>
LabelLoop label_loop(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> LabelLoop { return read_labels<T>; });
}

template <Isa>
BlendLoop blend_loop(int64_t element_size) {
  return visit_size(element_size, []<class T>() -> BlendLoop {
    if constexpr (std::is_integral_v<T>) {
      return blend<T>;
    } else {
      return nullptr;
    }
  });
}

template SelectLoop select_loop<kIsa>(Selection, DType);
template LabelLoop label_loop<kIsa>(DType);
template BlendLoop blend_loop<kIsa>(int64_t);

}  // namespace evox_ops::cpu
