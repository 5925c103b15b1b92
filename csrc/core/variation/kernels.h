// What a device implements for the variation operators and tournament.
#pragma once

#include <array>
#include <cstdint>

#include "core/base/operands.h"
#include "core/base/order.h"
#include "core/variation/formulas.h"

namespace evox_ops {

// Independent populations. Each seed serves the same number of them, in order.
struct Sets {
  int64_t count{};
  const uint64_t* seeds{};
  int64_t per_seed{};
};

// Operands and results are floating-point, and have strides for [sets, rows, columns].
struct VariationCall {
  Variation variation{};
  Sets sets;
  int64_t rows{};
  int64_t columns{};
  // In the formula's order. None is wider than the dtype that the results are computed in.
  std::array<Input, kMaxGeneOperands> operands{};
  // int64 [sets, rows, donor_count], and meant to be rows of the first operand.
  Input donors{};
  int64_t donor_count{};
  std::array<Output, 2> results{};  // each set is contiguous
};

inline constexpr int kMaxTournamentKeys = 32;

struct TournamentCall {
  Sets sets;
  int64_t rows{};
  int64_t rounds{};
  int64_t size{};  // fits int32
  Inputs keys;     // [sets, rows]. The first is the primary one.
  // Whether the lowest row wins a tie, or else the entrant that was drawn first.
  bool ties_by_row{};
  int64_t* winners{};  // [sets, rounds], contiguous
};

// Negative if `a` sorts before `b`, and 0 if they tie.
template <class T>
EVOX_INLINE int compare_keys(T a, T b) {
  return static_cast<int>(sort_key(a) > sort_key(b)) - static_cast<int>(sort_key(a) < sort_key(b));
}

// The winner of a duel, given the first comparison of their keys that is not 0.
EVOX_INLINE int64_t winner_of(int64_t entrant, int64_t holder, int verdict, bool ties_by_row) {
  const bool wins = (verdict < 0) | ((verdict == 0) & ties_by_row & (entrant < holder));
  // A branch would be mispredicted every other time.
  return holder + (entrant - holder) * static_cast<int64_t>(wins);
}

// Parents, children, and a row for vacant places.
inline constexpr int kMaxParts = 3;

struct TakeCall {
  const std::byte* parts[kMaxParts];  // of contiguous rows
  int64_t starts[kMaxParts + 1];      // each one's first row, and then their total
  int64_t row_bytes;
  int64_t element_bytes;
  const int64_t* rows;
  int64_t count;  // of those
  std::byte* out;

  // A negative row counts from the end. Null if there is no such row.
  EVOX_INLINE const std::byte* find(int64_t row) const {
    row += row < 0 ? starts[kMaxParts] : 0;
    if (row < 0 || row >= starts[kMaxParts]) {
      return nullptr;
    }
    const int part = static_cast<int>(row >= starts[1]) + static_cast<int>(row >= starts[2]);
    return parts[part] + (row - starts[part]) * row_bytes;
  }
};

// Each point meets its trial. All arrays are contiguous.
struct ContestCall {
  int64_t count;
  DType dtype;  // of the costs
  const void* costs;
  const void* trial_costs;
  void* kept_costs;
  bool* has_won;
  int64_t* rows;  // of those that are kept, among the points and then the trials

  template <class T>
  EVOX_INLINE void settle(int64_t i) const {
    using Lane = typename Order<T>::Lane;
    const Lane cost = static_cast<const Lane*>(costs)[i];
    const Lane trial_cost = static_cast<const Lane*>(trial_costs)[i];
    const bool wins = Order<T>::at_least(cost, trial_cost) & !Order<T>::at_least(trial_cost, cost);
    static_cast<Lane*>(kept_costs)[i] = wins ? trial_cost : cost;
    has_won[i] = wins;
    rows[i] = wins ? count + i : i;
  }
};

struct VariationKernels {
  // Returns false if the formula refused a value, or a donor was no row, and the host can know.
  bool (*vary)(const VariationCall& call);
  // The same for a row that is not there.
  bool (*take_rows)(const TakeCall& call);
  void (*tournament)(const TournamentCall& call);
  void (*contest)(const ContestCall& call);

  static const VariationKernels kCpu;
  static const VariationKernels kCuda;
};

}  // namespace evox_ops
