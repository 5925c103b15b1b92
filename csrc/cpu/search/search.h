// What nearest and dominance_sum share: how their work is spread over threads.
#pragma once

#include <optional>
#include <vector>

#include "core/search/kernels.h"
#include "core/search/rows.h"
#include "core/search/sets.h"
#include "cpu/base/runtime.h"

namespace evox_ops::cpu {

// With so few columns, most of the time goes on walking the tree.
inline constexpr int64_t kMaxColumnsForAvx2 = 4;

// How many queries are worth a thread.
inline int64_t query_grain(const SearchCall& call) {
  constexpr int64_t kLeastWork = 64;
  const int64_t pairs = smaller(call.candidates, kGrainElements);
  const int64_t work = kLeastWork + pairs * smaller(call.columns, kGrainElements) / 16;
  return ceil_div(kGrainElements, work);
}

// Calls `run(set)` for each set, on a Worker for each thread. With few sets, the threads share
// each.
template <class Worker, class... Arguments>
void for_each_set(const SearchCall& call, const SearchSets& layout, const Arguments&... arguments) {
  const auto run = [&](int64_t begin, int64_t end) {
    Worker worker(call, layout, arguments...);
    for (int64_t set = begin; set < end; ++set) {
      worker.run(set);
    }
  };
  const int64_t sets = layout.sets.count();
  const int64_t grain = query_grain(call);
  if (sets < 4 * thread_count() && layout.queries.count() > grain * thread_count()) {
    run(0, sets);
  } else {
    parallel_for(sets, ceil_div(grain, layout.queries.count()), run);
  }
}

// Lists the rows that `is_member` accepts.
template <class Predicate>
void list_members(int64_t rows, std::vector<int32_t>& members, const Predicate& is_member) {
  members.resize(rows);
  size_t count = 0;
  for (int32_t row = 0; row < rows; ++row) {
    members[count] = row;
    count += static_cast<size_t>(is_member(row));
  }
  members.resize(count);
}

void dominance_sum(const SearchCall& call, const std::optional<Input>& weight, const Output& out);

}  // namespace evox_ops::cpu
