#include "cpu/window/slices.h"

#include <algorithm>

#include "cpu/base/runtime.h"
#include "cpu/reduce/reduce.h"
#include "cpu/window/slices_loops.h"

namespace evox_ops::cpu {
namespace {

// The passes are faster for a shorter window, and across rows of a vector or more.
constexpr int64_t kMinWindow = 16;
constexpr int64_t kMaxInnerBytes = 32;
// For an index, whose passes cost more.
constexpr int64_t kMaxReads = 4;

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
  const MarkLoop mark = EVOX_FOR_ISA_UP_TO_AVX2(mark_loop)(call.input.dtype);
  parallel_for(call.input_count(), kGrainElements, [&](int64_t begin, int64_t end) {
    mark(indices + begin, call.input.data + begin * size_of(call.input.dtype), end - begin);
  });
}

// From indices within each window to indices along the dim.
void add_starts(const WindowCall& call, const WindowPass& pass) {
  const WindowAxis& axis = pass.axis;
  const OffsetLoop offset = EVOX_FOR_ISA_UP_TO_AVX2(offset_loop)();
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
  } else if (call.result == WindowResult::kValues && reads == 1 && axis.window >= kMinWindow &&
             pass.inner * size_of(call.input.dtype) < kMaxInnerBytes) {
    reduction = reduction_of_values(call);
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
  reduce({reduction,
          {outer, axis.out_size, axis.window, inner},
          {false, false, true, false},
          {call.input.data, call.input.dtype, strides},
          {call.out.data, call.out.dtype, out_strides},
          {call.picks.data, call.picks.dtype, out_strides}},
         NanIndex::kNone);
  if (call.picks.data != nullptr && axis.out_size > 1) {
    add_starts(call, pass);
  }
}

}  // namespace evox_ops::cpu
