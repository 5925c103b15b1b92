#include "cpu/elementwise/loops.h"

#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

// Which operands repeat an element along each row. Knowing that saves a third of the instructions.
enum class Repeats : uint8_t { kNone, kAllButFirst, kAny };

// An element that a row repeats becomes a vector, to which a mask of 0 sends every load.
template <class Lane, size_t kCount>
struct RowReader {
  const Lane* rows[kCount];
  int64_t masks[kCount];

  EVOX_INLINE RowReader(const Rows* operands, int64_t row, Vector<Lane> (&repeated)[kCount]) {
#pragma GCC unroll 4
    for (size_t k = 0; k < kCount; ++k) {
      rows[k] = reinterpret_cast<const Lane*>(operands[k].data) + row * operands[k].steps.row;
      masks[k] = -operands[k].steps.column;
      if (masks[k] == 0) {
        repeated[k] = splat<Vector<Lane>>(load<Lane>(rows[k]));
        rows[k] = reinterpret_cast<const Lane*>(&repeated[k]);
      }
    }
  }

  template <Repeats kRepeats>
  EVOX_INLINE const Lane* at(size_t k, int64_t i) const {
    return rows[k] + (kRepeats == Repeats::kAny              ? i & masks[k]
                      : kRepeats == Repeats::kNone || k == 0 ? i
                                                             : 0);
  }
};

template <Repeats kRepeats, class Lane, size_t kCount, class Function>
EVOX_INLINE void map_row(Lane* __restrict out,
                         const RowReader<Lane, kCount>& reader,
                         int64_t count,
                         const Function& function) {
  const auto apply = [&]<class V>(int64_t i) {
    V operands[kCount];
#pragma GCC unroll 4
    for (size_t k = 0; k < kCount; ++k) {
      operands[k] = load<V>(reader.template at<kRepeats>(k, i));
    }
    store(out + i, function(operands));
  };
  if (count < kLanes<Lane>) {
    for_lanes<Lane>(count, apply);
    return;
  }
  const bool prefetches = prefetches_each_stream();
  constexpr int64_t kPerLine = kCacheLineBytes / sizeof(Lane);
  int64_t i = 0;
  for (; i + kPerLine <= count; i += kPerLine) {
    if (prefetches) {
      prefetch(reader.template at<kRepeats>(0, i), kPrefetchBytes);
      prefetch(out + i, kPrefetchBytes);
    }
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

// Runs `function(lanes)`, for an array with each operand's.
template <class Lane, size_t kCount, Repeats kRepeats = Repeats::kAny, class Function>
EVOX_INLINE void map(void* out, const Rows* operands, Extent extent, const Function& function) {
  Vector<Lane> repeated[kCount];
  for (int64_t row = 0; row < extent.rows; ++row) {
    map_row<kRepeats>(static_cast<Lane*>(out) + row * extent.columns,
                      RowReader<Lane, kCount>(operands, row, repeated), extent.columns, function);
  }
}

template <Selection kSelection>
constexpr size_t kOperands = kSelection == Selection::kClamp ? 3 : 2;

// By the processor's own max and min, which take half the time. Returns whether they were right,
// which they are unless a bound is NaN.
template <Selection kSelection, class T, Repeats kRepeats>
bool select_expecting_no_nan(void* out, const Rows* operands, Extent extent) {
  constexpr size_t kCount = kOperands<kSelection>;
  Signed<Vector<T>> has_nan{};
  map<T, kCount, kRepeats>(out, operands, extent, [&]<class V>(const V(&x)[kCount]) {
    if constexpr (kHasFloatLanes<V>) {
      has_nan |= (x[1] != x[1]) | (x[kCount - 1] != x[kCount - 1]);
    }
    if constexpr (kSelection == Selection::kClamp) {
      return smaller(larger(x[0], x[1]), x[2]);
    } else {
      return kSelection == Selection::kMaximum ? larger(x[0], x[1]) : smaller(x[0], x[1]);
    }
  });
  return !is_any_set(has_nan);
}

template <Selection kSelection, class T>
void select(void* out, const Rows* operands, Extent extent) {
  constexpr size_t kCount = kOperands<kSelection>;
  if constexpr (!kIs16BitFloat<T>) {
    auto* loop = select_expecting_no_nan<kSelection, T, Repeats::kAny>;
    if constexpr (kIsTuned && sizeof(T) >= 4) {
      const int64_t step = operands[1].steps.column;
      if (operands[0].steps.column == 1 && operands[kCount - 1].steps.column == step) {
        loop = step == 1 ? select_expecting_no_nan<kSelection, T, Repeats::kNone>
                         : select_expecting_no_nan<kSelection, T, Repeats::kAllButFirst>;
      }
    }
    if (loop(out, operands, extent)) {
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
  const auto read = [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      choices[i] = label_to_choice(static_cast<const T*>(labels)[i], last);
    }
  };
  constexpr int64_t kStep = 32;
  int64_t done = 0;
  // Narrower labels are too small a part of the traffic.
  if (sizeof(T) >= 4 && prefetches_each_stream()) {
    for (; done + kStep <= count; done += kStep) {
      for (size_t byte = 0; byte < kStep * sizeof(T); byte += kCacheLineBytes) {
        prefetch(static_cast<const T*>(labels) + done, kPrefetchBytes + byte);
      }
      read(done, done + kStep);
    }
  }
  read(done, count);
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
  const bool prefetches = kCount > 0 && prefetches_each_stream();
  for_lanes<T>(count, [&]<class V>(int64_t i) {
    if (prefetches) {
      prefetch(out + i, kPrefetchBytes / 2);
      for (int value = 0; value < kCount; ++value) {
        prefetch(sources[value] + i, kPrefetchBytes / 2);
      }
    }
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
