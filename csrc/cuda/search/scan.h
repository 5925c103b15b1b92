// The second launch of a search. A thread takes one query, and its block passes the candidates
// through shared memory. With fewer queries, the candidates are cut into parts for several blocks,
// and the last launch merges the parts. With very few, slices.h takes over.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "core/search/sets.h"
#include "cuda/search/packed.h"

namespace evox_ops::cuda {

// Finds up to three operands of SearchSets.
class SetOffsets {
 public:
  SetOffsets(const SearchSets& layout, std::initializer_list<SearchSets::Operand> operands) {
    for (const SearchSets::Operand operand : operands) {
      of_set_[operand] = loops_.add(layout.sets, operand);
      if (operand <= SearchSets::kX) {
        of_query_[operand] = loops_.add(layout.queries, operand);
      }
    }
  }

  EVOX_INLINE int64_t of_set(SearchSets::Operand operand, int64_t set) const {
    return loops_.offset(of_set_[operand], set);
  }

  // For kResult or kX.
  EVOX_INLINE int64_t of_query(SearchSets::Operand operand, int64_t set, int64_t query) const {
    return of_set(operand, set) + loops_.offset(of_query_[operand], query);
  }

 private:
  LoopTable<3 * (kMaxLoops + 1)> loops_;
  Nest of_set_[SearchSets::kWeight + 1]{};
  Nest of_query_[SearchSets::kX + 1]{};
};

// One query's items, where those of neighbouring queries lie side by side.
template <class Item>
struct Interleaved {
  Item* first;
  int64_t step;

  EVOX_INLINE Item& operator[](int64_t place) const {
    return first[place * step];
  }
};

// What one thread of a scan works on.
struct ScanTask {
  int64_t set;
  int64_t query;
  int64_t part;
  int64_t slot;    // the query's number among those of all sets
  bool is_active;  // if not, it only helps to load
};

class ScanPlan {
 public:
  static constexpr int kThreads = 128;

  // Each part keeps `kept` values for each query.
  ScanPlan(const SearchSets& layout, int64_t groups, int64_t columns, int64_t kept)
      : queries_(layout.queries.count()),
        slots_(layout.sets.count() * queries_.value()),
        groups_(groups),
        threads_(static_cast<int>(
            smaller<int64_t>(ceil_div(queries_.value(), kWarpSize) * kWarpSize, kThreads))),
        chunks_(ceil_div(queries_.value(), threads_)) {
    // The parts' results take no more room than the candidates do.
    const int64_t affordable = 1 + groups * kGroupRows * columns / kept / queries_.value();
    const int64_t wanted = smaller(ceil_div(kThreadsThatFillADevice, slots_), kMostParts);
    groups_per_part_ = larger(ceil_div(groups, smaller(affordable, wanted)), kFewestGroupsPerPart);
    parts_ = Divisor(ceil_div(groups, groups_per_part_));
  }

  template <class Kernel>
  void launch_scan(const Kernel& kernel) const {
    launch_blocks(slots_ / queries_.value() * parts() * chunks_.value(), kernel, threads_);
  }

  EVOX_INLINE int64_t parts() const {
    return parts_.value();
  }

  int64_t queries_per_set() const {
    return queries_.value();
  }

  EVOX_INLINE int64_t slots() const {
    return slots_;
  }

  // The set, and the query within it.
  EVOX_INLINE Divisor::Result locate(int64_t slot) const {
    return queries_.divide(slot);
  }

  EVOX_INLINE ScanTask task_of(Block block) const {
    const auto [rest, chunk] = chunks_.divide(block.index);
    const auto [set, part] = parts_.divide(rest);
    const int64_t wanted = chunk * block.size + block.thread;
    const int64_t query = smaller(wanted, queries_.value() - 1);
    return {set, query, part, set * queries_.value() + query, wanted == query};
  }

  EVOX_INLINE int64_t first_group(int64_t part) const {
    return smaller(part * groups_per_part_, groups_);
  }

 private:
  static constexpr int64_t kThreadsThatFillADevice = int64_t{1} << 17;
  // One thread merges a query's parts.
  static constexpr int64_t kMostParts = 256;
  static constexpr int64_t kFewestGroupsPerPart = 8;

  Divisor queries_;
  int64_t slots_;
  int64_t groups_;
  int threads_;
  Divisor chunks_;
  int64_t groups_per_part_ = 0;
  Divisor parts_;
};

// One column of a group.
template <class T>
using GroupColumn = Pack<T, kGroupRows>;

// Consecutive columns of the packed candidates. A tile may end within a group, so any number of
// columns fits.
template <class T>
struct CandidateTile {
  static constexpr int kColumns = 64;
  GroupColumn<T> columns[kColumns];
};

// For each group of the task's part, calls `visitor.add(group's column, query's coordinate)` for
// each column, and then `visitor.finish(group's first row)`. Every thread of the block calls it.
template <class T, class Visitor>
EVOX_INLINE void scan_part(Block block,
                           const ScanPlan& plan,
                           const ScanTask& task,
                           Row<T> query,
                           PackedRows<T> candidates,
                           CandidateTile<T>& tile,
                           Visitor& visitor) {
  using Access = Pack<T, kLanesPerAccess<T>>;
  constexpr int kAccessesPerColumn = kGroupRows / kLanesPerAccess<T>;
  int64_t first_row = plan.first_group(task.part) * kGroupRows;
  const auto* source = reinterpret_cast<const Access*>(candidates.start_of(first_row));
  int64_t left =
      (plan.first_group(task.part + 1) - plan.first_group(task.part)) * candidates.columns;
  const auto columns = static_cast<int>(candidates.columns);
  int column = 0;
  while (left > 0) {
    const auto count = static_cast<int>(smaller<int64_t>(left, CandidateTile<T>::kColumns));
    for (int i = block.thread; i < count * kAccessesPerColumn; i += block.size) {
      reinterpret_cast<Access*>(tile.columns)[i] = source[i];
    }
    block.sync();
    EVOX_NO_UNROLL
    for (int i = 0; task.is_active && i < count; ++i) {
      visitor.add(tile.columns[i], query[column]);
      if (++column == columns) {
        visitor.finish(static_cast<int32_t>(first_row));
        first_row += kGroupRows;
        column = 0;
      }
    }
    block.sync();
    source += int64_t{count} * kAccessesPerColumn;
    left -= count;
  }
}

void dominance_sum(const SearchCall& call, const std::optional<Input>& weight, const Output& out);

}  // namespace evox_ops::cuda
