// lexsort of rows that fit shared memory. A block sorts whole rows by all keys, with no scratch.

#include "cuda/block/sort.h"
#include "cuda/block/teams.h"
#include "cuda/sort/rows.h"

namespace evox_ops::cuda {
namespace {

// A slot's tag is its place before this word's sort, which keeps that stable, above its column.
constexpr unsigned kColumnBits = 16;
constexpr uint32_t kColumnMask = (1U << kColumnBits) - 1;

// Each row has a run of slots, whose spare ones sort last.
struct SortShortRows {
  using Shared = SortSpace<kShortRow>;
  static constexpr int kThreads = kBlockSize;

  int64_t row_count;
  int length;
  int run_bits;
  int slot_count;
  // Whether `out` holds the order of less significant keys.
  bool is_resuming;
  RowOutput out;
  Operands<12, 1, 2> keys{};  // the least significant first

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    // A thread always takes the same slots, so only the sort needs barriers.
    const auto for_each_slot = [&](const auto& work) {
      EVOX_NO_UNROLL
      for (int slot = block.thread; slot < slot_count; slot += kBlockSize) {
        const int64_t row = block.index * (slot_count >> run_bits) + (slot >> run_bits);
        const int place = slot & ((1 << run_bits) - 1);
        work(slot, place, row < row_count && place < length, row * length);
      }
    };
    for_each_slot([&](int slot, int place, bool is_used, int64_t row_start) {
      shared.tags[slot] =
          static_cast<uint32_t>(is_used && is_resuming ? out[row_start + place] : place);
    });
    EVOX_NO_UNROLL
    for (int first = 0, end = 0; first < keys.size(); first = end) {
      for (int bits = 0; end < keys.size() && bits + key_bits(keys.dtype(end)) <= kWordBits;
           ++end) {
        bits += key_bits(keys.dtype(end));
      }
      for_each_slot([&](int slot, int place, bool is_used, int64_t row_start) {
        const uint32_t column = shared.tags[slot] & kColumnMask;
        shared.keys[slot] = is_used ? pack_keys(keys, first, end, row_start + column) : UINT64_MAX;
        shared.tags[slot] = static_cast<uint32_t>(place) << kColumnBits | column;
      });
      sort_runs(block, slot_count, run_bits, shared);
    }
    for_each_slot([&](int slot, int place, bool is_used, int64_t row_start) {
      if (is_used) {
        out[row_start + place] = shared.tags[slot] & kColumnMask;
      }
    });
  }
};

}  // namespace

// One launch, unless there are more keys than a kernel's parameters hold.
void sort_short_rows(const Rows& rows, Inputs keys, const Output& out) {
  const auto length = static_cast<int>(rows.length.value());
  const int run_bits = bits_to_number(length);
  // At least one comparison for each thread in each step.
  const int slot_count = larger(1 << run_bits, 2 * kBlockSize);
  for (auto key = keys.rbegin(); key != keys.rend();) {
    SortShortRows kernel{rows.count(),         length,     run_bits, slot_count,
                         key != keys.rbegin(), {rows, out}};
    while (key != keys.rend() && kernel.keys.add(*key, rows.sizes, rows.order)) {
      ++key;
    }
    launch_blocks(ceil_div(rows.count(), slot_count >> run_bits), kernel);
  }
}

}  // namespace evox_ops::cuda
