// Rolling median, quantile, rank and last. A thread takes a window and reads it where it lies, so
// there is no scratch, and neighbours share their loads through the cache. `rank` and `last` read
// it once. A quantile halves a range of keys with each reading: about log2(w) times for smooth
// data, and never more often than a key has bits.

#include "cuda/window/order.h"

#include <stdexcept>

#include "core/rolling/order.h"
#include "core/sort/ties.h"
#include "cuda/base/indexing.h"
#include "cuda/base/launch.h"

namespace evox_ops::cuda {
namespace {

// A window as rows along its last axis.
class WindowRows {
 public:
  struct Window {
    int64_t origin;
    int64_t length;
    int64_t last;   // the last position of a row, counted from its first element
    int64_t upper;  // the output's number among the axes before the last
  };

  explicit WindowRows(const WindowForm& form) : inner_(form.inner) {
    const SteppedAxes axes = stepped_axes(form);
    if (axes.size() > kMaxLoops + 2) {
      throw std::length_error(
          "evox_ops.rolling: dim has too many dims for CUDA, expected at most 16");
    }
    outer_step_ = axes[0].step;
    for (size_t i = axes.size() - 2; i > 0; --i) {
      const int64_t reach = larger<int64_t>(smaller(axes[i].window, axes[i].size), 1);
      rows_ *= count_ > 0 ? reach : 1;
      axes_[count_++] = {axes[i], Divisor(axes[i].out_size), Divisor(reach)};
    }
  }

  EVOX_INLINE int64_t step() const {
    return inner_.value();
  }

  EVOX_INLINE Window window_of(int64_t output) const {
    const SteppedAxis& axis = axes_[0].axis;
    const auto [line, column] = inner_.divide(output);
    const auto [upper, along] = axes_[0].outputs.divide(line);
    const int64_t begin = axis.begin(along);
    return {begin * step() + column, axis.end(along) - begin, axis.last_position(along) - begin,
            upper};
  }

  // The offset of a row's first element, or -1 if the row is padding.
  EVOX_INLINE int64_t start_of(const Window& window, int64_t row) const {
    int64_t offset = window.origin;
    int64_t upper = window.upper;
    EVOX_NO_UNROLL
    for (int i = 1; i < count_; ++i) {
      const SteppedAxis& axis = axes_[i].axis;
      const Divisor::Result output = axes_[i].outputs.divide(upper);
      const Divisor::Result position = axes_[i].reach.divide(row);
      const int64_t element = axis.begin(output.remainder) + position.remainder;
      if (element >= axis.end(output.remainder)) {
        return -1;
      }
      offset += element * axis.step;
      upper = output.quotient;
      row = position.quotient;
    }
    return offset + upper * outer_step_;
  }

  // Calls `body(offset)` in row-major order.
  template <class Body>
  EVOX_INLINE void for_each(const Window& window, const Body& body) const {
    EVOX_NO_UNROLL
    for (int64_t row = 0; row < rows_; ++row) {
      int64_t offset = start_of(window, row);
      EVOX_NO_UNROLL
      for (int64_t left = offset < 0 ? 0 : window.length; left > 0; --left, offset += step()) {
        body(offset);
      }
    }
  }

 private:
  struct Axis {
    SteppedAxis axis;
    Divisor outputs;
    Divisor reach;
  };

  Axis axes_[kMaxLoops]{};  // from the last
  Divisor inner_;
  int64_t outer_step_ = 0;
  int64_t rows_ = 1;
  int count_ = 0;
};

template <class T>
struct OrderWindows {
  using Key = SortKey<T>;
  using Window = WindowRows::Window;

  // The keys from `low` to `high`, both of which the window has, and how many numbers lie below.
  struct Range {
    Key low;
    Key high;
    int64_t below;
  };

  const T* input;
  WindowRows rows;
  Rolling rolling;
  OrderResults results;

  EVOX_INLINE void operator()(int64_t output) const {
    const Window window = rows.window_of(output);
    if (rolling.statistic == Statistic::kLast) {
      put_last(window, output);
    } else if (rolling.statistic == Statistic::kRank) {
      put_rank(window, output);
    } else {
      put_quantile(window, output);
    }
  }

 private:
  template <class Body>
  EVOX_INLINE void for_each_number(const Window& window, const Body& body) const {
    rows.for_each(window, [&](int64_t offset) {
      if (const T element = input[offset]; !is_nan(element)) {
        body(sort_key(element), offset);
      }
    });
  }

  // It reads back from the end, only until it has seen enough numbers.
  EVOX_INLINE void put_last(const Window& window, int64_t output) const {
    const int64_t start = rows.start_of(window, 0);
    int64_t latest = -1;
    int64_t missing = rolling.least_count();
    EVOX_NO_UNROLL
    for (int64_t left = window.length; missing > 0 && left >= missing; --left) {
      if (const int64_t offset = start + (left - 1) * rows.step(); !is_nan(input[offset])) {
        latest = larger(latest, offset);
        --missing;
      }
    }
    missing == 0 ? results.put_element(output, latest) : results.put_none(output);
  }

  EVOX_INLINE void put_rank(const Window& window, int64_t output) const {
    if (window.length == 0 || window.last >= window.length) {
      results.put_none(output);
      return;
    }
    const T last = input[rows.start_of(window, 0) + window.last * rows.step()];
    int64_t count = 0;
    int64_t below = 0;
    int64_t not_above = 0;
    for_each_number(window, [&, own = sort_key(last)](Key key, int64_t /*offset*/) {
      ++count;
      below += key < own;
      not_above += key <= own;
    });
    count >= rolling.least_count() && !is_nan(last)
        ? results.put(output, shared_place(below, not_above - 1))
        : results.put_none(output);
  }

  // The half of a range that holds a place, drawn in to the keys that the window has.
  EVOX_INLINE Range halved(const Window& window, Range range, int64_t place) const {
    const Key middle = range.low + (range.high - range.low) / 2;
    Range lower{range.low, range.low, range.below};
    Range upper{range.high, range.high, 0};
    for_each_number(window, [&](Key key, int64_t /*offset*/) {
      const bool is_lower = key <= middle;
      upper.below += is_lower;
      lower.high = is_lower ? larger(lower.high, key) : lower.high;
      upper.low = is_lower ? upper.low : smaller(upper.low, key);
    });
    return place < upper.below ? lower : upper;
  }

  EVOX_INLINE void put_quantile(const Window& window, int64_t output) const {
    Range range{~Key{0}, 0, 0};
    int64_t count = 0;
    for_each_number(window, [&](Key key, int64_t /*offset*/) {
      ++count;
      range = {smaller(range.low, key), larger(range.high, key), 0};
    });
    if (count < rolling.least_count()) {
      results.put_none(output);
      return;
    }
    const QuantilePlace place = place_of_quantile(rolling.q, count);
    while (range.low != range.high) {
      range = halved(window, range, place.lower);
    }
    // In a stable order, the next is the tie's next element, or else the first of the next key.
    int64_t low = -1;
    int64_t high = -1;
    Key next{};
    int64_t ties_to_skip = place.lower - range.below;
    for_each_number(window, [&](Key key, int64_t offset) {
      if (key == range.low && low < 0) {
        low = ties_to_skip-- == 0 ? offset : -1;
      } else if (key >= range.low && (high < 0 || key < next)) {
        high = offset;
        next = key;
      }
    });
    results.put_between(output, low, high < 0 ? low : high, place.fraction);
  }
};

}  // namespace

void order_statistic(const RollingCall& call) {
  visit_stored(call.input.dtype, [&]<class T>() {
    if constexpr (!kIsExcess<T>) {
      launch(call.form.output_count(),
             OrderWindows<T>{reinterpret_cast<const T*>(call.input.data), WindowRows(call.form),
                             call.rolling, OrderResults(call)});
    }
  });
}

}  // namespace evox_ops::cuda
