// Turns a vector's worth of rows into lanes, and back. Shuffles stay within pieces of 16 bytes,
// since those across pieces are slow, and loads and stores do the rest.
#pragma once

#include <cstdint>
#include <utility>

#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {  // NOLINT(*-namespaces): a copy for each instruction set

template <class T>
constexpr int kPiece = 16 / sizeof(T);

template <int kCount>
using Indices = std::make_integer_sequence<int, kCount>;

template <class V, int... kLane>
EVOX_INLINE auto concatenate(V low, V high, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(low, high, kLane...);
}

template <int kFirst, class V, int... kLane>
EVOX_INLINE auto lanes_from(V lanes, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(lanes, lanes, (kFirst + kLane)...);
}

// The pieces lie `step` elements apart.
template <int kCount, class T>
EVOX_INLINE Lanes<T, kCount> load_pieces(const T* source, int64_t step) {
  if constexpr (kCount == kPiece<T>) {
    return load<Lanes<T, kCount>>(source);
  } else {
    constexpr int kHalf = kCount / 2;
    return concatenate(load_pieces<kHalf>(source, step),
                       load_pieces<kHalf>(source + kHalf / kPiece<T> * step, step),
                       Indices<kCount>());
  }
}

template <class T, class V>
EVOX_INLINE void store_pieces(T* target, int64_t step, V lanes) {
  if constexpr (kLaneCount<V> == kPiece<T>) {
    store(target, lanes);
  } else {
    constexpr int kHalf = kLaneCount<V> / 2;
    store_pieces(target, step, lanes_from<0>(lanes, Indices<kHalf>()));
    store_pieces(target + kHalf / kPiece<T> * step, step,
                 lanes_from<kHalf>(lanes, Indices<kHalf>()));
  }
}

// In each piece, the lanes of the low or high halves of `a` and `b` by turns.
template <int kHalf, class V, int... kLane>
EVOX_INLINE V zip(V a, V b, std::integer_sequence<int, kLane...> /*lanes*/) {
  constexpr int kSize = kPiece<Element<V>>;
  return __builtin_shufflevector(
      a, b,
      (kLane / kSize * kSize + (kHalf * kSize + kLane % kSize) / 2 + kLane % 2 * kLaneCount<V>)...);
}

// Transposes the square that each piece of the vectors makes.
template <class V, int kSize>
EVOX_INLINE void transpose_pieces(V (&vectors)[kSize]) {
#pragma GCC unroll 4
  for (int round = 1; round < kSize; round *= 2) {
    V zipped[kSize];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSize / 2; ++i) {
      zipped[2 * i] = zip<0>(vectors[i], vectors[i + kSize / 2], Indices<kLaneCount<V>>());
      zipped[2 * i + 1] = zip<1>(vectors[i], vectors[i + kSize / 2], Indices<kLaneCount<V>>());
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSize; ++i) {
      vectors[i] = zipped[i];
    }
  }
}

// Vector i of the target takes element i of kLanes<T> rows, for each i below `length`, which is at
// least a piece. The last piece overlaps its neighbour.
template <class T>
void rows_to_lanes(T* target, int64_t target_pitch, const T* rows, int64_t pitch, int64_t length) {
  for (int64_t next = 0; next < length; next += kPiece<T>) {
    const int64_t first = smaller(next, length - kPiece<T>);
    Vector<T> vectors[kPiece<T>];
#pragma GCC unroll 16
    for (int i = 0; i < kPiece<T>; ++i) {
      vectors[i] = load_pieces<kLanes<T>>(rows + i * pitch + first, kPiece<T> * pitch);
    }
    transpose_pieces(vectors);
#pragma GCC unroll 16
    for (int i = 0; i < kPiece<T>; ++i) {
      store(target + (first + i) * target_pitch, vectors[i]);
    }
  }
}

// The reverse, from dense vectors.
template <class T>
void lanes_to_rows(T* rows, int64_t pitch, const T* source, int64_t length) {
  for (int64_t next = 0; next < length; next += kPiece<T>) {
    const int64_t first = smaller(next, length - kPiece<T>);
    Vector<T> vectors[kPiece<T>];
#pragma GCC unroll 16
    for (int i = 0; i < kPiece<T>; ++i) {
      vectors[i] = load<Vector<T>>(source + (first + i) * kLanes<T>);
    }
    transpose_pieces(vectors);
#pragma GCC unroll 16
    for (int i = 0; i < kPiece<T>; ++i) {
      store_pieces(rows + i * pitch + first, kPiece<T> * pitch, vectors[i]);
    }
  }
}

}  // namespace
}  // namespace evox_ops::cpu
