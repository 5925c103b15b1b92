#include "cpu/base/block.h"

#include "cpu/base/intrinsics.h"
#include "cpu/base/transpose.h"

namespace evox_ops::cpu {
namespace {

// A constant step lets the compiler use vector loads and shuffles.
template <int kStep, class T>
void gather_rows(T* __restrict target, Steps to, const T* source, Steps from, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row, target += to.row, source += from.row) {
    int64_t column = kStep == 2 ? copy_even_in_hardware(target, source, extent.columns) : 0;
    for (; column < extent.columns; ++column) {
      target[column] = source[column * kStep];
    }
  }
}

template <class T>
void copy_strided(T* __restrict target, Steps to, const T* source, Steps from, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row, target += to.row, source += from.row) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < extent.columns; ++column) {
      target[column * to.column] = source[column * from.column];
    }
  }
}

// Whether the source is dense down the target's columns, and both ways fill a shuffle.
template <class T>
bool suits_transposing(Steps to, Steps from, Extent extent) {
  return to.column == 1 && from.row == 1 && extent.columns >= kLanes<T> && extent.rows >= kPiece<T>;
}

// The last vector overlaps its neighbour.
template <class T>
void transpose(T* target, int64_t to_row, const T* source, int64_t from_column, Extent extent) {
  for (int64_t next = 0; next < extent.columns; next += kLanes<T>) {
    const int64_t column = smaller(next, extent.columns - kLanes<T>);
    // The processor does not foresee pieces that are short and far apart.
    for (int lane = 0; extent.rows * sizeof(T) <= kCacheLineBytes &&
                       from_column * sizeof(T) > kCacheLineBytes && lane < kLanes<T>;
         ++lane) {
      prefetch(source, (column + lane + 32) * from_column * sizeof(T));
    }
    rows_to_lanes(target + column, to_row, source + column * from_column, from_column, extent.rows);
  }
}

template <class T>
void copy(void* target, Steps to, const void* source, Steps from, Extent extent) {
  if constexpr (kIsTuned && std::is_integral_v<T>) {
    if (from.column > 1 && suits_transposing<T>(to, from, extent)) {
      transpose(static_cast<T*>(target), to.row, static_cast<const T*>(source), from.column,
                extent);
      return;
    }
  }
  // A few interleaved rows would each pass over all the source's cache lines.
  const bool is_interleaved = extent.rows >= 4 && extent.rows <= 16 && from.row < from.column &&
                              from.column * int64_t{sizeof(T)} >= kCacheLineBytes;
  if (is_interleaved || (extent.columns < 8 && extent.rows > extent.columns)) {
    to = {to.column, to.row};
    from = {from.column, from.row};
    extent = {extent.columns, extent.rows};
  }
  auto* loop = copy_strided<T>;
  if (to.column == 1 && from.column <= 4) {
    constexpr decltype(loop) kByStep[] = {gather_rows<0, T>, gather_rows<1, T>, gather_rows<2, T>,
                                          gather_rows<3, T>, gather_rows<4, T>};
    loop = kByStep[from.column];
  }
  loop(static_cast<T*>(target), to, static_cast<const T*>(source), from, extent);
}

template <class To, class From>
void convert_all(void* target, const void* source, int64_t count) {
  auto* __restrict to = static_cast<To*>(target);
  const auto* from = static_cast<const From*>(source);
  for (int64_t i = convert_in_hardware(to, from, count); i < count; ++i) {
    to[i] = convert<To>(from[i]);
  }
}

template <class To, class From>
constexpr bool is_conversion_used() {
  if (kIsExcess<To> || kIsExcess<From>) {
    using Other = std::conditional_t<kIsExcess<To>, From, To>;
    return std::is_integral_v<Other> && sizeof(Other) == larger(sizeof(To), sizeof(From));
  }
  return std::is_same_v<To, From> ? std::is_same_v<To, Bool> : kIsFloat<To> || !kIsFloat<From>;
}

}  // namespace

template <Isa>
CopyLoop copy_loop(int64_t element_size) {
  return visit_size(element_size, []<class T>() -> CopyLoop { return copy<T>; });
}

template <Isa>
ConvertLoop convert_loop(DType to, DType from) {
  return visit_stored(to, [&]<class To>() {
    return visit_stored(from, []<class From>() -> ConvertLoop {
      if constexpr (is_conversion_used<To, From>()) {
        return convert_all<To, From>;
      } else {
        return nullptr;
      }
    });
  });
}

template CopyLoop copy_loop<kIsa>(int64_t);
template ConvertLoop convert_loop<kIsa>(DType, DType);

}  // namespace evox_ops::cpu
