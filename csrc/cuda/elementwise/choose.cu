// switch. Only the values that a label picks are read.

#include <algorithm>
#include <cmath>

#include "cuda/base/operands.h"
#include "cuda/elementwise/output.h"

namespace evox_ops::cuda {
namespace {

// Fills the lanes whose choice is below `count`, from the Words that `read(choice)` gives. Choices
// fit a byte.
template <class T, int kLanes, class Read>
EVOX_INLINE Words<T, kLanes> blend(const Pack<int32_t, kLanes>& choices,
                                   int32_t count,
                                   const Read& read) {
  // Narrow lanes are compared and masked a word at a time.
  constexpr bool kMasks = kSharesWords<T, kLanes>;
  constexpr int kWords = Words<T, kLanes>::kSize;
  using Key = std::make_unsigned_t<SignedOfSize<kMasks ? sizeof(T) : sizeof(uint32_t)>>;
  const auto keys = make_words<Key, kLanes>([&](int lane) { return choices[lane]; });
  Words<T, kLanes> results{};
  EVOX_NO_UNROLL
  for (int32_t choice = 0; choice < count; ++choice) {
    Pack<uint32_t, kWords> picks;
    uint32_t any = 0;
    EVOX_UNROLL
    for (int word = 0; word < kWords; ++word) {
      picks[word] =
          kMasks ? flag_nonzero<Key>(keys[word] ^ choice * kOnesInWord<Key>) ^ kOnesInWord<Key>
                 : static_cast<int32_t>(keys[word]) == choice;
      any |= picks[word];
    }
    if (any != 0) {
      const Words<T, kLanes> words = read(choice);
      results = make_pack<kWords>([&](int word) {
        if constexpr (kMasks) {
          return results[word] | (words[word] & picks[word] * kHighest<Key>);
        } else {
          return picks[word] != 0 ? words[word] : results[word];
        }
      });
    }
  }
  return results;
}

// For any layout. Copies the elements whose label picks one of the values that it holds, which
// start at `first_choice`.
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
    const int32_t count = operands.size() - 1;
    auto choices = operands.map(kLabel, first,
                                [&](auto label) { return label_to_choice(label, last_choice); });
    uint32_t filled = 0;
    EVOX_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      // Those of earlier launches wrap round, so `count` stands for all that this one lacks.
      choices[lane] = static_cast<int32_t>(smaller<uint32_t>(choices[lane] - first_choice, count));
      filled |= static_cast<uint32_t>(choices[lane] < count) << lane;
    }
    const auto read = [&](int32_t choice) {
      return operands.template read_words<T>(choice + 1, first);
    };
    out.write_some(first, blend<T>(choices, count, read), filled);
  }
};

// Among more values, a pack uses too little of each to repay the instructions that blend it.
constexpr int kMaxBlendedValues = 8;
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
// element. A thread loads whole packs of values with kBlends, and otherwise each lane's own pick.
template <class T, bool kBlends>
struct ChooseDense {
  static constexpr int kLanes = kDenseLanes<T>;

  struct Value {
    const std::byte* data;
    uint32_t step_bytes;
    T constant;

    EVOX_INLINE T at(uint32_t index) const {
      return step_bytes != kConstant ? load<T>(data + uint64_t{index} * step_bytes) : constant;
    }

    EVOX_INLINE Words<T, kLanes> words_at(uint32_t first) const {
      return step_bytes == sizeof(T)
                 ? load_words<T, kLanes>(reinterpret_cast<const T*>(data) + first)
                 : repeat_in_words<T, kLanes>(at(0));
    }
  };

  PackedOutput<T, kLanes> out;
  const std::byte* labels;
  DType label_dtype;
  int32_t last_choice;
  NarrowPacks<kLanes> packs{out.count};
  Value values[kBlends ? kMaxBlendedValues : kMaxDenseValues]{};

  int64_t rounds() const {
    return last_choice + 1;
  }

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
      if constexpr (kBlends && kCount > 1) {
        const auto read = [&](int32_t choice) { return values[choice].words_at(first); };
        out.write(first, blend<T>(choices, last_choice + 1, read));
      } else {
        const auto pick = [&](int lane) { return values[choices[lane]].at(first + lane); };
        out.write(first, make_words<T, kCount>(pick));
      }
    });
  }
};

// The distance between an operand's elements in the output's order, or -1 if it varies.
int64_t step_of(const Input& input, const Dims& sizes, const Output& out) {
  Layout layout = layout_in_order(sizes, out.strides, input.strides);
  return layout.loops().size() <= 1 ? layout.take().strides[1] : -1;
}

bool are_dense(const Dims& sizes, const Input& label, Inputs values, const Output& out, int lanes) {
  return element_count(sizes) <= max_narrow_count() && values.size() <= kMaxDenseValues &&
         label.dtype != DType::kFloat64 && step_of(label, sizes, out) == 1 &&
         is_aligned(label, lanes) &&
         std::all_of(values.begin(), values.end(), [&](const Input& value) {
           const int64_t step = step_of(value, sizes, out);
           return step == 0 || step == 1;
         });
}

// For values that are dense.
bool suit_blending(const Dims& sizes, Inputs values, const Output& out) {
  return values.size() <= kMaxBlendedValues &&
         std::all_of(values.begin(), values.end(), [&](const Input& value) {
           return is_aligned(value, kAccessBytes) || step_of(value, sizes, out) == 0;
         });
}

template <class T, bool kBlends>
void choose_dense(const Dims& sizes, const Input& label, Inputs values, const Output& out) {
  const auto count = static_cast<int32_t>(values.size());
  ChooseDense<T, kBlends> kernel{{out, sizes}, label.data, label.dtype, count - 1};
  for (int32_t i = 0; i < count; ++i) {
    const auto step = static_cast<uint32_t>(step_of(values[i], sizes, out) * sizeof(T));
    kernel.values[i] = {values[i].data, values[i].data != nullptr ? step : kConstant,
                        load<T>(&values[i].constant)};
  }
  launch(kernel.packs.thread_count(), kernel);
}

// One launch, unless there are more values than a kernel's parameters hold.
template <class T>
void choose_by_nests(const Dims& sizes, const Input& label, Inputs values, const Output& out) {
  const auto count = static_cast<int32_t>(values.size());
  for (int32_t next = 0; next < count;) {
    Choose<T> kernel{{out, sizes}, next, count - 1};
    kernel.operands.add(label, sizes, out.strides);
    while (next < count && kernel.operands.add(values[next], sizes, out.strides)) {
      ++next;
    }
    launch(kernel.out.pack_count(), kernel);
  }
}

}  // namespace

void choose(const Dims& sizes, const Input& label, Inputs values, const Output& out) {
  visit_size(size_of(out.dtype), [&]<class T>() {
    // A lane that fills a word loads its own pick in fewer instructions than blending takes.
    constexpr bool kMayBlend = kLanesPerWord<T> > 1;
    if (!are_dense(sizes, label, values, out, kDenseLanes<T>)) {
      choose_by_nests<T>(sizes, label, values, out);
    } else if (suit_blending(sizes, values, out)) {
      choose_dense<T, kMayBlend>(sizes, label, values, out);
    } else {
      choose_dense<T, false>(sizes, label, values, out);
    }
  });
}

}  // namespace evox_ops::cuda
