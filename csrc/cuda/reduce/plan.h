// A reduction's passes. Each folds lines along one loop, and cuts long lines into parts.
//
// A thread folds few items and the rest is a tree, so a sum's error is logarithmic. The plan
// depends on the layout alone, and for runs on the input's alignment.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/reduce/kernels.h"
#include "cuda/base/indexing.h"
#include "cuda/block/teams.h"

namespace evox_ops::cuda {

// A thread has this many loads of elements in flight.
inline constexpr int kBatch = 8;

// Single loads of narrow elements cannot keep the memory busy. So a thread reads a dense line of
// them in aligned runs, 16 bytes at a time. Elements before the first run or after the last are
// loose.
inline constexpr int kRunLength = kAccessBytes;
inline constexpr int kMaxSizeInRuns = 2;

// A team of threads folds one part of one line, and a block has that part of several lines.
class ReducePass {
 public:
  struct Part {
    bool exists;
    int64_t source;  // the offset of this thread's first item
    int64_t index;   // and its place among the elements of its output
    int64_t target;
    int count;
    // Places in the line, where negative ones count from its end.
    int64_t place;
    int64_t first_loose;
    int first_run;
  };

  // Takes the longest of the reduced loops. The others are left to the next pass.
  static ReducePass over_elements(const ReduceCall& call, bool may_read_runs) {
    Layout reduced = call.reduced_layout();
    const auto longest = std::max_element(
        reduced.loops().begin(), reduced.loops().end(),
        [](const Layout::Loop& a, const Layout::Loop& b) { return a.size < b.size; });
    const Layout::Loop along = reduced.take(longest - reduced.loops().begin());
    const int64_t size = size_of(call.input.dtype);
    const bool reads_runs = may_read_runs && size <= kMaxSizeInRuns && along.strides[0] == 1 &&
                            along.size >= kMinLengthInRuns;
    ReducePass pass(along, reduced, call.kept_layout(), kFewItems, reads_runs ? kRunLength : 1);
    pass.phase_ =
        static_cast<int>(reinterpret_cast<uintptr_t>(call.input.data) / size % kRunLength);
    return pass;
  }

  // The pass over the states that this one leaves, where each output's lie together.
  ReducePass next() const {
    return {{states_per_output_, {1, 0}},
            Layout({}, 2),
            Layout({{output_count_, {states_per_output_, 1}}}, 2),
            kMaxItemsPerThread,
            1};
  }

  bool reads_runs() const {
    return run_ > 1;
  }
  bool is_last() const {
    return states_per_output_ == 1;
  }
  int64_t target_count() const {
    return output_count_ * states_per_output_;
  }
  int64_t block_count() const {
    return line_groups_.value() * part_count_;
  }
  int items_per_thread() const {
    return items_per_thread_;
  }
  int loose_per_thread() const {
    return static_cast<int>(ceil_div(int64_t{2} * (run_ - 1), teams_.size()));
  }

  EVOX_INLINE Teams teams() const {
    return teams_;
  }
  EVOX_INLINE int64_t index_stride() const {
    return index_stride_;
  }
  // From one item of a thread to its next, if they are single elements.
  EVOX_INLINE int64_t source_step() const {
    return source_stride_ << teams_.size_bits();
  }
  EVOX_INLINE int64_t index_step() const {
    return index_stride_ << teams_.size_bits();
  }

  template <int kRun>
  EVOX_INLINE Part part_of(Block block) const {
    const auto [part, group] = line_groups_.divide(block.index);
    const int64_t line = group * teams_.count() + teams_.team(block);
    const int64_t first = (part * items_per_thread_ << teams_.size_bits()) + teams_.member(block);
    if (line >= line_count_) {
      return {};
    }
    const int64_t start = loops_.offset(sources_, line);
    const auto first_run = static_cast<int>(-(start + phase_) & (kRun - 1));
    const int64_t items = (length_ - first_run) / kRun;
    const int64_t left = ((items - 1 - first) >> teams_.size_bits()) + 1;
    const int64_t place = first_run + first * kRun;
    return {true,
            start + place * source_stride_,
            loops_.offset(indices_, line) + place * index_stride_,
            loops_.offset(targets_, line) + part,
            static_cast<int>(smaller<int64_t>(left, items_per_thread_)),
            place,
            first - (length_ - first_run) % kRun,
            first_run};
  }

  // Calls `visitor(source, index)` for a thread's loose elements. They all fall to a line's first
  // part, since the team of a line with several has more threads than that.
  template <class Visitor>
  EVOX_INLINE void visit_loose(const Part& part, const Visitor& visitor) const {
    EVOX_NO_UNROLL
    for (int64_t loose = part.first_loose; loose < part.first_run; loose += teams_.size()) {
      const int64_t distance = (loose < 0 ? loose + length_ : loose) - part.place;
      visitor(part.source + distance, part.index + distance * index_stride_);
    }
  }

 private:
  static constexpr int kMaxItemsPerThread = 256;
  // Enough to keep a large GPU's memory busy.
  static constexpr int64_t kWantedThreads = int64_t{1} << 17;
  // So many items take a thread less time than another launch would.
  static constexpr int kFewItems = 32;
  // Then most of a line lies in runs, wherever it starts.
  static constexpr int kMinLengthInRuns = 4 * kRunLength;

  // Operand 0 of each layout is the source. Operand 1 is the index, or for `kept` the output.
  // Lines are left whole if that gives a thread no more than `uncut_items` elements or states.
  ReducePass(
      const Layout::Loop& along, const Layout& others, const Layout& kept, int uncut_items, int run)
      : length_(along.size),
        source_stride_(along.strides[0]),
        index_stride_(along.strides[1]),
        output_count_(kept.count()),
        line_count_(kept.count() * others.count()),
        run_(run) {
    int64_t across = INT64_MAX;
    for (const Layout* layout : {&others, &kept}) {
      for (const Layout::Loop& loop : layout->loops()) {
        across = loop.strides[0] > 0 ? smaller(across, loop.strides[0]) : across;
      }
    }
    share_out(/*are_side_by_side=*/across < source_stride_, uncut_items);

    std::vector<Layout::Loop> loops;
    states_per_output_ = part_count_;
    for (const Layout::Loop& loop : others.loops()) {
      loops.push_back({loop.size, {loop.strides[0], loop.strides[1], states_per_output_}});
      states_per_output_ *= loop.size;
    }
    for (const Layout::Loop& loop : kept.loops()) {
      loops.push_back({loop.size, {loop.strides[0], 0, loop.strides[1] * states_per_output_}});
    }
    const Layout lines(std::move(loops), 3);
    sources_ = loops_.add(lines, 0);
    indices_ = loops_.add(lines, 1);
    targets_ = loops_.add(lines, 2);
  }

  void share_out(bool are_side_by_side, int uncut_items) {
    // A warp reads neighbouring memory: along one line, or across as many lines as there are.
    const int most_bits =
        kBlockBits - (are_side_by_side ? smaller(bits_to_number(line_count_), kWarpBits) : 0);
    const int64_t length = length_ / run_;
    const int64_t batch = ceil_div(kBatch, run_);
    const int least_bits =
        are_side_by_side ? 0 : smaller(bits_to_number(ceil_div(length, batch)), kWarpBits);
    int64_t items = std::clamp<int64_t>(line_count_ * length / kWantedThreads / batch * batch,
                                        batch, kMaxItemsPerThread / run_);
    const int bits = std::clamp(bits_to_number(ceil_div(length, items)), least_bits, most_bits);
    const int64_t whole_line = ceil_div(length, int64_t{1} << bits);
    items = whole_line * run_ <= uncut_items ? whole_line : smaller(items, whole_line);
    items_per_thread_ = static_cast<int>(items);
    teams_ = Teams(bits, are_side_by_side);
    part_count_ = ceil_div(whole_line, items);
    line_groups_ = Divisor(ceil_div(line_count_, teams_.count()));
  }

  int64_t length_;
  int64_t source_stride_;
  int64_t index_stride_;
  int64_t output_count_;
  int64_t line_count_;
  int run_;        // the elements in an item
  int phase_ = 0;  // the input's address, in elements, modulo kRunLength
  int64_t part_count_ = 1;
  int64_t states_per_output_ = 1;
  int items_per_thread_ = 0;
  Teams teams_;
  Divisor line_groups_;
  LoopTable<3 * kMaxLoops> loops_;
  Nest sources_{};
  Nest indices_{};
  Nest targets_{};
};

}  // namespace evox_ops::cuda
