#include "cpu/window/slices.h"

#include <algorithm>

#include "cpu/base/runtime.h"
#include "cpu/reduce/reduce.h"
#include "cpu/window/slices_loops.h"

namespace evox_ops::cpu {
namespace {

// For an index, whose passes cost more.
constexpr int64_t kMaxReads = 4;

// The passes are faster for a shorter window, and across rows of a vector or more.
bool is_long_and_narrow(const WindowCall& call, const WindowPass& pass) {
  const int64_t least = pass.inner > 1 ? 64 : call.result == WindowResult::kPicks ? 24 : 16;
  return pass.axis.window >= least && pass.inner * size_of(call.input.dtype) < 32;
}

// The reduction that gives the same values, with no need for the init value.
std::optional<Reduction> reduction_of_values(const WindowCall& call) {
  if (call.init_count != 1 || !is_floating(call.input.dtype)) {
    return std::nullopt;
  }
  const double init = visit_dtype(
      call.init.dtype, [&]<class T>() { return convert<double>(load<T>(call.init.address())); });
  if (call.computation == Computation::kAdd && bit_cast<int64_t>(init) == 0) {
    return Reduction::kSum;
  }
  if (call.computation == Computation::kMax && init == kLowest<double>) {
    return Reduction::kMax;
  }
  return call.computation == Computation::kMin && init == kHighest<double>
             ? std::optional(Reduction::kMin)
             : std::nullopt;
}

// The reduction that finds each pick, unless that is the init value.
std::optional<Reduction> reduction_of_picks(const WindowCall& call) {
  const bool is_max = call.computation == Computation::kMax;
  if (call.init_count != 1 || (!is_max && call.computation != Computation::kMin)) {
    return std::nullopt;
  }
  return is_max ? Reduction::kArgMax : Reduction::kArgMin;
}

// The reduction that finds the same element, if an index counts along the pass's dim alone and any
// NaN leaves its window too short.
std::optional<Reduction> reduction_of_indices(const WindowCall& call, const WindowPass& pass) {
  const Rolling& rolling = call.rolling;
  const WindowAxis& axis = pass.axis;
  const bool is_along = axis.window == 1
                            ? rolling.index_count == 1
                            : rolling.index_step == pass.inner && rolling.index_count == axis.size;
  const bool counts_suit = is_floating(call.input.dtype)
                               ? std::max<int64_t>(rolling.min_count, 1) == axis.window
                               : rolling.min_count <= axis.window;
  if (!traits_of(rolling.statistic).is_indexed || !is_along || !counts_suit) {
    return std::nullopt;
  }
  return rolling.statistic == Statistic::kArgMax ? Reduction::kArgMax : Reduction::kArgMin;
}

// For a dim of length 1.
void mark_lone_elements(const WindowCall& call) {
  auto* indices = reinterpret_cast<int64_t*>(call.picks.data);
  const MarkLoop mark = EVOX_LOOP(mark_loop)(call.input.dtype);
  parallel_for(call.input_count(), kGrainElements, [&](int64_t begin, int64_t end) {
    mark(indices + begin, call.input.data + begin * size_of(call.input.dtype), end - begin);
  });
}

// From indices within each window to indices along the dim.
void add_starts(const WindowCall& call, const WindowPass& pass) {
  const WindowAxis& axis = pass.axis;
  const OffsetLoop offset = EVOX_LOOP(offset_loop)();
  const auto run_range = [&](int64_t begin, int64_t end) {
    for (int64_t output = begin % axis.out_size; begin < end; output = 0) {
      const int64_t rows = std::min(end - begin, axis.out_size - output);
      offset(reinterpret_cast<int64_t*>(call.picks.data) + begin * pass.inner, {rows, pass.inner},
             output, axis.stride);
      begin += rows;
    }
  };
  parallel_for(pass.outer * axis.out_size, kGrainElements / pass.inner, run_range);
}

// From indices within each window to flat ones, and their values. The init value wins a tie.
template <class Best, class T>
void settle_picks(const WindowCall& call, const WindowPass& pass) {
  const WindowAxis& axis = pass.axis;
  const T* elements = reinterpret_cast<const T*>(call.input.data);
  const T init = load<T>(call.init.address());
  auto* picks = reinterpret_cast<int64_t*>(call.picks.data);
  const auto run_range = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t start = row / axis.out_size * axis.size + row % axis.out_size * axis.stride;
      for (int64_t column = 0; column < pass.inner; ++column) {
        const int64_t output = row * pass.inner + column;
        const int64_t pick = (start + picks[output]) * pass.inner + column;
        const bool init_holds = Best::holds(convert<double>(init), convert<double>(elements[pick]));
        picks[output] = init_holds ? -1 : pick;
        if (call.out.data != nullptr) {
          reinterpret_cast<T*>(call.out.data)[output] = init_holds ? init : elements[pick];
        }
      }
    }
  };
  parallel_for(pass.outer * axis.out_size, kGrainElements / pass.inner, run_range);
}

}  // namespace

std::optional<Slices> Slices::of(const WindowCall& call) {
  WindowPass pass{1, {1, 1}, 1};
  for (const WindowAxis& axis : call.axes) {
    const bool is_past = !pass.axis.is_identity();
    if (axis.is_identity()) {
      (is_past ? pass.inner : pass.outer) *= axis.size;
    } else if (is_past) {
      return std::nullopt;
    } else {
      pass.axis = axis;
    }
  }
  const WindowAxis& axis = pass.axis;
  if (axis.low != 0 || axis.base_dilation != 1 || axis.window_dilation != 1 ||
      (axis.out_size - 1) * axis.stride + axis.window > axis.size) {
    return std::nullopt;
  }
  const int64_t reads = std::min(ceil_div(axis.window, axis.stride), axis.out_size);
  std::optional<Reduction> reduction;
  if (call.result == WindowResult::kStatistic && reads <= kMaxReads) {
    reduction = reduction_of_indices(call, pass);
  } else if (reads == 1 && is_long_and_narrow(call, pass)) {
    reduction = call.result == WindowResult::kValues  ? reduction_of_values(call)
                : call.result == WindowResult::kPicks ? reduction_of_picks(call)
                                                      : std::nullopt;
  }
  return reduction ? std::optional(Slices{pass, *reduction}) : std::nullopt;
}

void Slices::fold(const WindowCall& call) const {
  const auto& [outer, axis, inner] = pass;
  if (axis.is_identity()) {
    mark_lone_elements(call);
    return;
  }
  const Dims strides{axis.size * inner, axis.stride * inner, inner, 1};
  const Dims out_strides{axis.out_size * inner, inner, inner, 1};
  const bool has_picks = call.result == WindowResult::kPicks;
  reduce({reduction,
          {outer, axis.out_size, axis.window, inner},
          {2},
          {call.input.data, call.input.dtype, strides},
          {has_picks ? nullptr : call.out.data, call.out.dtype, out_strides},
          {call.picks.data, call.picks.dtype, out_strides}},
         has_picks ? NanIndex::kOwn : NanIndex::kNone);
  if (has_picks) {
    visit_dtype(call.input.dtype, [&]<class T>() {
      if constexpr (kIsFloat<T>) {
        (reduction == Reduction::kArgMax ? settle_picks<reducers::Max, T>
                                         : settle_picks<reducers::Min, T>)(call, pass);
      }
    });
  } else if (call.picks.data != nullptr && axis.out_size > 1) {
    add_starts(call, pass);
  }
}

}  // namespace evox_ops::cpu
