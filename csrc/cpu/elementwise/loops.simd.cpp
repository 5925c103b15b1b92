#include "cpu/elementwise/loops.h"

#include "cpu/base/vector.h"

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
  if (count < kLanes<Lane>) {
    for_lanes<Lane>(count, apply);
    return;
  }
  constexpr int64_t kPerLine = kCacheLineBytes / sizeof(Lane);
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kPerLine <= count; i += kPerLine) {
    prefetch(static_cast<const Lane*>(a) + i, kPrefetchBytes);
    prefetch(static_cast<const Lane*>(out) + i, kPrefetchBytes);
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < kPerLine; lane += kLanes<Lane>) {
      apply.template operator()<Vector<Lane>>(i + lane);
    }
  }
  // The last vector overlaps its neighbour, and writes the same results again.
  for (; i < count; i += kLanes<Lane>) {
    apply.template operator()<Vector<Lane>>(smaller(i, count - kLanes<Lane>));
  }
}

template <Selection kSelection, class T>
void select(void* out, const void* a, const void* b, const void* c, int64_t count) {
  if constexpr (!kIs16BitFloat<T>) {
    // The processor's own max and min are right unless `b` or `c` is NaN, and take half the time.
    auto is_ordered = splat<Signed<Vector<T>>>(-1);
    map<T>(out, a, b, c, count, [&]<class V>(V x, V y, [[maybe_unused]] V z) {
      if constexpr (kHasFloatLanes<V>) {
        const auto holds = kSelection == Selection::kClamp ? (y == y) & (z == z) : y == y;
        is_ordered &= holds ? Signed<V>{} - 1 : Signed<V>{};
      }
      if constexpr (kSelection == Selection::kClamp) {
        return smaller(larger(x, y), z);
      } else {
        return kSelection == Selection::kMaximum ? larger(x, y) : smaller(x, y);
      }
    });
    if (!is_any_set(~is_ordered)) {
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

// kCount is the number of values, or 0 if only `value_count` knows it.
template <class T, int kCount>
void blend_values(
    T* out, const T* choices, const void* const* values, int value_count, int64_t count) {
  // A copy, which the stores cannot change, stays in registers.
  const T* sources[kMaxBlendedValues] = {};
  const int source_count = kCount == 0 ? value_count : kCount;
  for (int value = 0; value < source_count; ++value) {
    sources[value] = static_cast<const T*>(values[value]);
  }
  for_lanes<T>(count, [&]<class V>(int64_t i) {
    const V choice = load<V>(choices + i);
    V chosen = load<V>(sources[0] + i);
    V candidate{};
    for (int value = 1; value < source_count; ++value) {
      candidate += 1;
      chosen = choice == candidate ? load<V>(sources[value] + i) : chosen;
    }
    store(out + i, chosen);
  });
}

template <class T>
void blend(
    void* out, const int32_t* choices, const void* const* values, int value_count, int64_t count) {
  constexpr decltype(&blend_values<T, 0>) kByCount[] = {blend_values<T, 2>, blend_values<T, 3>,
                                                        blend_values<T, 4>};
  const auto loop =
      value_count >= 2 && value_count <= 4 ? kByCount[value_count - 2] : blend_values<T, 0>;
  T* result = static_cast<T*>(out);
  if constexpr (std::is_same_v<T, int32_t>) {
    loop(result, choices, values, value_count, count);
  } else {
    // The output first holds the choices, in lanes as wide as the values.
    for (int64_t i = 0; i < count; ++i) {
      result[i] = static_cast<T>(choices[i]);
    }
    loop(result, result, values, value_count, count);
  }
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
