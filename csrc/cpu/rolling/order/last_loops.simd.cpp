#include "cpu/rolling/order/last_loops.h"

#include <type_traits>
#include <utility>

#include "core/base/order.h"
#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

// Each lane gets the one so many before it, or at the start `fill`'s.
template <int kDistance, class V, int... kLane>
EVOX_INLINE V shifted(V lanes, V fill, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(
      lanes, fill, (kLane < kDistance ? kLaneCount<V> + kLane : kLane - kDistance)...);
}

// Each column's window, as its count of numbers and the last number to have entered. It works on
// the floats' bits.
template <class T, bool kHasPicks>
class LastNumbers {
 public:
  explicit LastNumbers(const LastBlock& block) : block_(&block) {
    for (int64_t column = 0; column < block.columns; ++column) {
      counts_[column] = 0;
      latest_[column] = 0;
    }
    for (int64_t column = 0; column < larger<int64_t>(block.columns, kLanes<Bits>); ++column) {
      gaps_[column] = kNanBits;
    }
  }

  // In each step one element may enter and one leave, or with -1 none. Each stores a result, so
  // with an `out_step` of 0 the last one stays.
  void slide(int64_t steps, int64_t fresh, int64_t old, int64_t output, int64_t out_step) {
    const LastBlock& block = *block_;
    const auto row_at = [&](int64_t element) {
      const auto* elements = reinterpret_cast<const Bits*>(block.input) + block.origin;
      return element < 0 ? Rows<const Bits>{gaps_, 0}
                         : Rows<const Bits>{elements + element * block.axis.step, block.axis.step};
    };
    auto* results = reinterpret_cast<Result*>(block.out) + block.out_origin;
    Cursor cursor{steps,
                  row_at(fresh),
                  row_at(old),
                  {results + output * block.axis.out_step, out_step},
                  block.origin + fresh * block.axis.step};
    if (block.columns > 1) {
      sweep(cursor, block.columns, counts_, latest_);
      return;
    }
    int64_t count = counts_[0];  // These stay in registers.
    Result latest = latest_[0];
    if constexpr (!kHasPicks) {
      if (out_step == 1) {
        scan(cursor, count, latest);
      }
    }
    sweep(cursor, 1, &count, &latest);
    counts_[0] = count;
    latest_[0] = latest;
  }

 private:
  using Bits = SignedOfSize<sizeof(T)>;
  using Result = std::conditional_t<kHasPicks, int64_t, Bits>;
  template <class E>
  struct Rows {
    E* data;
    int64_t step;
  };
  struct Cursor {
    int64_t steps_left;
    Rows<const Bits> fresh;
    Rows<const Bits> old;
    Rows<Result> out;
    int64_t offset;  // of the fresh row

    EVOX_INLINE void advance(int64_t steps) {
      steps_left -= steps;
      fresh.data += steps * fresh.step;
      old.data += steps * old.step;
      out.data += steps * out.step;
      offset += steps * fresh.step;
    }
  };

  static constexpr Bits kInfinityBits = [] {
    if constexpr (kIs16BitFloat<T>) {
      return T::kInfinityBits;
    } else {
      return __builtin_bit_cast(Bits, kHighest<T>);
    }
  }();
  // The quiet one, whose next bit is set.
  static constexpr Bits kNanBits = kInfinityBits | kInfinityBits >> 1;

  template <class V>
  static EVOX_INLINE auto is_number(V bits) {
    return (bits & kHighest<Bits>) <= kInfinityBits;
  }

  // Vectors run across the columns.
  EVOX_INLINE void sweep(Cursor at,
                         int64_t columns,
                         int64_t* __restrict counts,
                         Result* __restrict latest) const {
    const int64_t least = block_->least_count;
    for (; at.steps_left > 0; at.advance(1)) {
      for (int64_t column = 0; column < columns; ++column) {
        const Bits fresh = at.fresh.data[column];
        const auto entering = static_cast<Result>(kHasPicks ? at.offset + column : fresh);
        const int64_t count = counts[column] +=
            int64_t{is_number(fresh)} - int64_t{is_number(at.old.data[column])};
        const Result before = latest[column];
        const Result last = is_number(fresh) ? entering : before;
        latest[column] = last;
        at.out.data[column] =
            count >= least ? last : static_cast<Result>(kHasPicks ? -1 : kNanBits);
      }
    }
  }

  // Vectors run along a dense line, as far as they are whole.
  EVOX_INLINE void scan(Cursor& at, int64_t& count, Bits& latest) const {
    using V = Vector<Bits>;
    constexpr int kCount = kLanes<Bits>;
    const int64_t least = block_->least_count;
    V before = splat<V>(latest);
    for (; at.steps_left >= kCount; at.advance(kCount)) {
      V last = load<V>(at.fresh.data);
      V gained = is_number(load<V>(at.old.data)) - is_number(last);  // A true lane is -1.
      spread<1>(last, gained);
      last = is_number(last) ? last : before;
      const auto lacking =
          static_cast<Bits>(larger<int64_t>(smaller<int64_t>(least - count, kCount + 1), -kCount));
      store(at.out.data, gained >= lacking ? last : splat<V>(kNanBits));
      before = splat<V>(last[kCount - 1]);
      count += gained[kCount - 1];
    }
    latest = before[0];
  }

  // Gives each lane the last number up to it, and the total up to it.
  template <int kDistance, class V>
  static EVOX_INLINE void spread(V& last, V& gained) {
    if constexpr (kDistance < kLaneCount<V>) {
      constexpr std::make_integer_sequence<int, kLaneCount<V>> kAll;
      last = is_number(last) ? last : shifted<kDistance>(last, last, kAll);
      gained += shifted<kDistance>(gained, V{}, kAll);
      spread<2 * kDistance>(last, gained);
    }
  }

  const LastBlock* block_;
  int64_t counts_[kMaxLastColumns];
  Result latest_[kMaxLastColumns];
  Bits gaps_[kMaxLastColumns];
};

// For how many outputs, from this one on, an end of the window keeps moving or standing still.
int64_t steady_for(const SteppedAxis& axis, int64_t position) {
  if (position <= 0) {
    return 1 - position;
  }
  return position <= axis.size ? axis.size - position + 1 : kHighest<int64_t>;
}

template <class T, bool kHasPicks>
void find_lasts(const LastBlock& block) {
  const SteppedAxis& axis = block.axis;
  LastNumbers<T, kHasPicks> window(block);
  int64_t begin = axis.begin(block.first_output);
  int64_t end = begin;
  for (int64_t output = block.first_output; output < block.end_output;) {
    const int64_t entering = axis.end(output) - end;
    const int64_t leaving = axis.begin(output) - begin;
    const bool enters = entering > 0;
    const bool leaves = leaving > 0;
    // Then each step has an output. Otherwise the steps lead up to one.
    const bool is_steady = axis.stride == 1 && output > block.first_output;
    const int64_t distance = larger<int64_t>(larger(entering, leaving), 1);
    int64_t steps = enters && leaves ? smaller(entering, leaving) : distance;
    if (is_steady) {
      const int64_t first = output - axis.low;
      steps = smaller(block.end_output - output,
                      smaller(steady_for(axis, first), steady_for(axis, first + axis.window)));
    }
    window.slide(steps, enters ? end : -1, leaves ? begin : -1, output,
                 is_steady ? axis.out_step : 0);
    end += enters ? steps : 0;
    begin += leaves ? steps : 0;
    output += is_steady ? steps : static_cast<int64_t>(steps == distance);
  }
}

}  // namespace

template <Isa>
LastLoop last_loop(DType dtype, bool has_picks) {
  return visit_dtype(dtype, [&]<class T>() -> LastLoop {
    if constexpr (kIsFloat<T>) {
      return has_picks ? find_lasts<T, true> : find_lasts<T, false>;
    } else {
      return nullptr;
    }
  });
}

template LastLoop last_loop<kIsa>(DType, bool);

}  // namespace evox_ops::cpu
