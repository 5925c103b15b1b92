// The gradient of picking rows. Torch's scatter would need the terms widened first.
#pragma once

#include <algorithm>
#include <functional>

#include "core/elementwise/kernels.h"
#include "cpu/base/runtime.h"

namespace evox_ops::cpu {

// Neighbouring windows tend to share a pick, and each addition would wait for the last one's store.
// So distant parts take turns.
template <class Add>
void in_turns(int64_t first, int64_t count, const Add& add) {
  constexpr int64_t kParts = 4;
  const int64_t length = count / kParts;
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t part = 0; part < kParts; ++part) {
      add(first + part * length + i);
    }
  }
  for (int64_t i = kParts * length; i < count; ++i) {
    add(first + i);
  }
}

template <class Sum, class T>
void add_at_picks(const PickSumCall& call, int64_t first, int64_t count) {
  auto* sums = reinterpret_cast<Sum*>(call.sums.data);
  const auto* terms = reinterpret_cast<const T*>(call.terms.data);
  const auto* shares = reinterpret_cast<const T*>(call.shares);
  const int64_t* picks = call.picks;
  const int64_t* second_picks = call.second_picks;
  Sum dropped{};
  const auto sum_at = [&](int64_t pick) { return pick < 0 ? &dropped : sums + pick; };
  if (second_picks == nullptr) {
    in_turns(first, count, [&](int64_t i) { *sum_at(picks[i]) += terms[i]; });
    return;
  }
  in_turns(first, count, [&](int64_t i) {
    *sum_at(picks[i]) += terms[i] * (1 - shares[i]);
    *sum_at(second_picks[i]) += terms[i] * shares[i];
  });
}

// A few items at a time are cleared and summed in the cache.
template <class Sum, class T>
void sum_by_pick_as(const PickSumCall& call) {
  constexpr int64_t kCachedRows = 4096;
  const int64_t rows = call.rows / call.items;
  const int64_t count = call.count / call.items;
  const int64_t width = call.width;
  const int64_t at_once = ceil_div(kCachedRows, rows);
  auto* sums = reinterpret_cast<Sum*>(call.sums.data);
  const auto* terms = reinterpret_cast<const T*>(call.terms.data);
  parallel_for(ceil_div(call.items, at_once), kGrainElements / (at_once * rows),
               [&](int64_t begin, int64_t end) {
                 for (int64_t first = begin * at_once; first < end * at_once; first += at_once) {
                   const int64_t taken = std::min(at_once, call.items - first);
                   std::fill_n(sums + first * rows * width, taken * rows * width, 0);
                   if (width == 1) {
                     add_at_picks<Sum, T>(call, first * count, taken * count);
                   }
                   for (int64_t i = first * count; width > 1 && i < (first + taken) * count; ++i) {
                     Sum* const row = sums + std::max<int64_t>(call.picks[i], 0) * width;
                     std::transform(row, row + (call.picks[i] < 0 ? 0 : width), terms + i * width,
                                    row, std::plus());
                   }
                 }
               });
}

inline void sum_by_pick(const PickSumCall& call) {
  (call.sums.dtype == DType::kFloat32    ? sum_by_pick_as<float, float>
   : call.terms.dtype == DType::kFloat32 ? sum_by_pick_as<double, float>
                                         : sum_by_pick_as<double, double>)(call);
}

}  // namespace evox_ops::cpu
