#include "cpu/elementwise/loops.h"

#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

template <class Lane, size_t kCount, class Function>
EVOX_INLINE void map_row(Lane* out,
                         const Lane* const (&rows)[kCount],
                         const int64_t (&masks)[kCount],
                         int64_t count,
                         const Function& function) {
  const auto apply = [&]<class V>(int64_t i) {
    V operands[kCount];
#pragma GCC unroll 4
    for (size_t k = 0; k < kCount; ++k) {
      operands[k] = load<V>(rows[k] + (i & masks[k]));
    }
    store(out + i, function(operands));
  };
  if (count < kLanes<Lane>) {
    for_lanes<Lane>(count, apply);
    return;
  }
  constexpr int64_t kPerLine = kCacheLineBytes / sizeof(Lane);
  int64_t i = 0;
  for (; i + kPerLine <= count; i += kPerLine) {
    prefetch(rows[0] + (i & masks[0]), kPrefetchBytes);
    prefetch(out + i, kPrefetchBytes);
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

// Runs `function(lanes)`, for an array with each operand's. An element that a row repeats becomes
// a vector, to which a mask of 0 sends every load.
template <class Lane, size_t kCount, class Function>
EVOX_INLINE void map(void* out, const Rows* operands, Extent extent, const Function& function) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const Lane* rows[kCount];
    int64_t masks[kCount];
    Vector<Lane> repeated[kCount];
#pragma GCC unroll 4
    for (size_t k = 0; k < kCount; ++k) {
      rows[k] = reinterpret_cast<const Lane*>(operands[k].data) + row * operands[k].steps.row;
      masks[k] = -operands[k].steps.column;
      if (masks[k] == 0) {
        repeated[k] = splat<Vector<Lane>>(load<Lane>(rows[k]));
        rows[k] = reinterpret_cast<const Lane*>(&repeated[k]);
      }
    }
    map_row(static_cast<Lane*>(out) + row * extent.columns, rows, masks, extent.columns, function);
  }
}

template <Selection kSelection>
constexpr size_t kOperands = kSelection == Selection::kClamp ? 3 : 2;

template <Selection kSelection, class T>
void select(void* out, const Rows* operands, Extent extent) {
  constexpr size_t kCount = kOperands<kSelection>;
  if constexpr (!kIs16BitFloat<T>) {
    // The processor's own max and min are right unless a bound is NaN, and take half the time.
    auto is_ordered = splat<Signed<Vector<T>>>(-1);
    map<T, kCount>(out, operands, extent, [&]<class V>(const V(&x)[kCount]) {
      if constexpr (kHasFloatLanes<V>) {
        const auto holds = (x[1] == x[1]) & (x[kCount - 1] == x[kCount - 1]);
        is_ordered &= holds ? Signed<V>{} - 1 : Signed<V>{};
      }
      if constexpr (kSelection == Selection::kClamp) {
        return smaller(larger(x[0], x[1]), x[2]);
      } else {
        return kSelection == Selection::kMaximum ? larger(x[0], x[1]) : smaller(x[0], x[1]);
      }
    });
    if (!is_any_set(~is_ordered)) {
      return;
    }
  }
  if constexpr (kIsFloat<T>) {
    map<typename Order<T>::Lane, kCount>(out, operands, extent, [](const auto& x) {
      return apply_selection<kSelection, T>(x[0], x[1], x[kCount - 1]);
    });
  }
}

template <Selection kSelection, size_t kPick, class T>
void pass_to_pick(void* out, const Rows* operands, Extent extent) {
  constexpr size_t kCount = kOperands<kSelection> + 1;
  map<typename Order<T>::Lane, kCount>(out, operands, extent, []<class V>(const V(&x)[kCount]) {
    const auto holds = kSelection == Selection::kMinimum ? holds_as_minimum<T>(x[0], x[1])
                                                         : holds_as_maximum<T>(x[0], x[1]);
    const V grad = x[kCount - 1];
    const V first = holds ? (kPick == 0 ? grad : V{}) : (kPick == 1 ? grad : V{});
    if constexpr (kSelection == Selection::kClamp) {
      return holds_as_minimum<T>(holds ? x[0] : x[1], x[2]) ? first : (kPick == 2 ? grad : V{});
    } else {
      return first;
    }
  });
}

template <class T>
void pass_to_numbers(void* out, const Rows* operands, Extent extent) {
  map<typename Order<T>::Lane, 2>(out, operands, extent, []<class V>(const V(&x)[2]) {
    return Order<T>::is_nan(x[0]) ? V{} : x[1];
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
MapLoop select_loop(Selection selection, DType dtype) {
  return visit_dtype(dtype, [&]<class T>() -> MapLoop {
    if (selection == Selection::kClamp) {
      return select<Selection::kClamp, T>;
    }
    return selection == Selection::kMaximum ? select<Selection::kMaximum, T>
                                            : select<Selection::kMinimum, T>;
  });
}

template <Isa>
MapLoop pass_to_pick_loop(Selection selection, size_t pick, DType dtype) {
  return visit_dtype(dtype, [&]<class T>() -> MapLoop {
    if constexpr (kIsFloat<T>) {
      using enum Selection;
      constexpr MapLoop kLoops[3][3] = {
          {pass_to_pick<kMaximum, 0, T>, pass_to_pick<kMaximum, 1, T>},
          {pass_to_pick<kMinimum, 0, T>, pass_to_pick<kMinimum, 1, T>},
          {pass_to_pick<kClamp, 0, T>, pass_to_pick<kClamp, 1, T>, pass_to_pick<kClamp, 2, T>}};
      return kLoops[static_cast<size_t>(selection)][pick];
    } else {
      return nullptr;
    }
  });
}

template <Isa>
MapLoop pass_to_numbers_loop(DType dtype) {
  return visit_dtype(dtype, []<class T>() -> MapLoop {
    if constexpr (kIsFloat<T>) {
      return pass_to_numbers<T>;
    } else {
      return nullptr;
    }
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

template MapLoop select_loop<kIsa>(Selection, DType);
template MapLoop pass_to_pick_loop<kIsa>(Selection, size_t, DType);
template MapLoop pass_to_numbers_loop<kIsa>(DType);
template LabelLoop label_loop<kIsa>(DType);
template BlendLoop blend_loop<kIsa>(int64_t);

}  // namespace evox_ops::cpu
