// Wide windows, by the scans of van Herk (1992) and of Gil and Werman (1993) in shared memory. A
// strip is cut into segments as long as a window. So each window is a suffix of one segment joined
// to a prefix of the next, and costs the same whatever its width.

#include "cuda/window/strips.h"

#include "cuda/block/scan.h"

namespace evox_ops::cuda {
namespace {

template <class R, class T, class Plan>
struct FoldStrips {
  using State = typename R::template State<T>;
  static constexpr int kThreads = kBlockSize;
  static constexpr int kResidentBlocks = sizeof(State) > 16 ? 2 : 0;
  static constexpr int kRows = rows_per_thread(sizeof(State));

  // The strips follow one another. Spare slots keep the threads' own rows in different banks.
  static EVOX_INLINE constexpr uint32_t slot(uint32_t position) {
    return position + position / (2 * kRows);
  }

  struct Shared {
    State suffixes[slot(kThreads * kRows)];  // at first the rows themselves
    // The prefix that is a whole segment is left empty, since that window is a suffix already.
    State prefixes[slot(kThreads * kRows)];
    ScanSpace<State> forward;
    ScanSpace<State> backward;
  };

  WindowSource source;
  WindowTarget target;
  Plan strips;
  Runs gaps;

  int64_t rounds() const {
    return kRows;
  }

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const Strip strip = strips.of(block);
    const int member = strips.teams().member(block);
    const int origin = strips.teams().team(block) * kRows << strips.teams().size_bits();
    load_rows(strip, member, origin, shared);
    block.sync();
    scan_rows(block, shared);
    block.sync();
    if (member < strip.output_count) {
      join_halves(strip, member, origin, shared);
    }
  }

  EVOX_INLINE void load_rows(const Strip& strip, int member, int origin, Shared& shared) const {
    const int team_size = strips.teams().size();
    const auto row = [&](int lane) { return member + lane * team_size; };
    const uint64_t first = strip.start + member * strips.row_step();
    const uint64_t past_gap = first + strips.gap_step();
    const uint64_t step = team_size * strips.row_step();
    const auto states = source.read<R, T, kRows>(
        [&](int lane) {
          return static_cast<int64_t>((row(lane) < strip.rows_before_gap ? first : past_gap) +
                                      lane * step);
        },
        [&](int lane) { return strip.is_real(row(lane)); });
    EVOX_UNROLL
    for (int lane = 0; lane < kRows; ++lane) {
      shared.suffixes[slot(origin + row(lane))] = states[lane];
    }
  }

  // Here a thread has consecutive rows, among which at most one segment ends.
  EVOX_INLINE void scan_rows(Block block, Shared& shared) const {
    const Combine<R> combine;
    const State identity = R::template identity<T>();
    State* suffixes = shared.suffixes + slot(block.thread * kRows);
    State* prefixes = shared.prefixes + slot(block.thread * kRows);
    const auto rows = make_pack<kRows>([&](int lane) { return suffixes[lane]; });
    const int place = block.thread & (strips.teams().size() - 1);
    const auto last_of_segment = static_cast<int>(strips.window().value() - 1 -
                                                  strips.window().divide(place * kRows).remainder);
    const bool has_cut = last_of_segment < kRows;
    State before_cut = identity;
    State after_cut = identity;
    EVOX_UNROLL
    for (int lane = 0; lane < kRows; ++lane) {
      if (lane <= last_of_segment) {
        before_cut = combine(before_cut, rows[lane]);
      } else {
        after_cut = combine(after_cut, rows[lane]);
      }
    }

    // No window starts in a strip's unfinished last segment, so only prefixes stop at its end.
    const bool ends_strip = place == strips.teams().size() - 1;
    State prefix = scan_segments<Direction::kForward>(
        block, ends_strip ? identity : (has_cut ? after_cut : before_cut), has_cut || ends_strip,
        identity, combine, shared.forward);
    State suffix = scan_segments<Direction::kBackward>(block, before_cut, has_cut, identity,
                                                       combine, shared.backward);
    EVOX_UNROLL
    for (int lane = 0; lane < kRows; ++lane) {
      prefix = lane == last_of_segment ? identity : combine(prefix, rows[lane]);
      prefixes[lane] = prefix;
      const int back = kRows - 1 - lane;
      suffix = back == last_of_segment ? rows[back] : combine(rows[back], suffix);
      suffixes[back] = suffix;
    }
  }

  EVOX_INLINE void join_halves(const Strip& strip, int member, int origin, Shared& shared) const {
    const Combine<R> combine;
    const State gap = strip.gap.count > 0
                          ? gaps.of<State>(strip.gap, strip.outer, strip.column, strips.inner())
                          : R::template identity<T>();
    const int team_size = strips.teams().size();
    target.write<R, T>(strip.first_output, [&](const auto& write) {
      EVOX_NO_UNROLL
      for (int output = member; output < strip.output_count; output += team_size) {
        const uint32_t first = origin + output * strips.stride();
        const uint32_t last = first + strips.window().value() - 1;
        write(strip.first_output + output * strips.output_step(),
              combine(combine(shared.suffixes[slot(first)], gap), shared.prefixes[slot(last)]));
      }
    });
  }
};

}  // namespace

void fold_in_strips(const PassOperands& operands, const Strips& strips, const Runs& gaps) {
  operands.reducer.visit([&]<class R, class T>() {
    // Other reducers are not worth the compile time.
    if constexpr (sizeof(T) == 4 && kIsFloat<T> && !R::kIndexed && R::kAlgebra != Algebra::kReal) {
      if (strips.are_dense()) {
        launch_blocks(strips.block_count(), FoldStrips<R, T, DenseStrips>{
                                                operands.source, operands.target, {strips}, gaps});
        return;
      }
    }
    launch_blocks(strips.block_count(),
                  FoldStrips<R, T, Strips>{operands.source, operands.target, strips, gaps});
  });
}

}  // namespace evox_ops::cuda
