// Wide windows with only the strips' own float32 rows in shared memory, and their states in
// registers. So a strip is longer than in strips.cu, and less of it overlaps the next.
//
// The windows that start in one chunk of rows share their middle, which is mostly whole chunks.
// Each adds a suffix of that first chunk, and a prefix of the rows after the middle. Nothing is
// subtracted, so an outlier touches only its own windows.
//
// A Fold has:
//   padding()                      a row that changes no state
//   State, identity, combine       as a reducer has
//   absorb(state, row)             the state with one more row
//   results(windows, state_of)     a chunk's results; it calls `state_of` once a lane, in order
//   write(target, first, for_each) as WindowTarget has, but of results
#pragma once

#include <bit>

#include "cuda/window/strips.h"

namespace evox_ops::cuda {

inline constexpr int kChunksPerThread = 2;
inline constexpr int kRawRows = kChunksPerThread * kChunkRows;

using Chunk = Pack<float, kChunkRows>;

// Spare slots keep the threads' own rows in different banks.
EVOX_INLINE constexpr uint32_t raw_slot(uint32_t row) {
  return row + row / kRawRows;
}

// The windows that start at rows `first` to `first + count - 1` of a strip, all in one chunk.
struct ChunkWindows {
  const float* rows;
  uint32_t first;
  int count;
  uint32_t window;

  EVOX_INLINE float row(uint32_t distance) const {
    return rows[raw_slot(first + distance)];
  }
};

// The strips have no gap, and their windows are longer than a chunk.
template <class Fold, class Plan>
struct FoldRawStrips {
  using State = typename Fold::State;
  using States = Pack<State, kChunksPerThread>;
  static constexpr int kThreads = kBlockSize;
  static constexpr int kResidentBlocks = 2;
  static constexpr int kChunks = kThreads * kChunksPerThread;

  // The slots of a team. The last few keep teams that lie side by side in different banks.
  static EVOX_INLINE constexpr uint32_t pitch(int team_size) {
    return raw_slot(team_size * kRawRows) + team_size * kWarpSize / kBlockSize;
  }

  struct Shared {
    float rows[pitch(kThreads)];  // at last the results, each at its window's first row
    alignas(sizeof(State)) State of_chunk[kChunks];
  };

  const std::byte* input;
  DType dtype;
  WindowTarget target;
  Plan strips;
  Fold fold;

  int64_t rounds() const {
    return std::bit_width(strips.window().value() / kChunkRows);
  }

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const Strip strip = strips.of(block);
    const Teams teams = strips.teams();
    const int member = teams.member(block);
    float* rows = shared.rows + teams.team(block) * pitch(teams.size());
    float* own_rows = rows + raw_slot(member * kRawRows);

    load_rows(strip, member, rows);
    block.sync();
    const States middles = find_middles(block, own_rows, shared);
    const auto results = make_pack<kChunksPerThread>([&](int chunk) {
      const int lane = chunk * kChunkRows;
      const int first = member * kRawRows + lane;
      const int starts = (strip.output_count - 1) * strips.stride() + 1;
      const ChunkWindows windows{rows, static_cast<uint32_t>(first),
                                 smaller(starts - first, +kChunkRows), strips.window().value()};
      return windows.count > 0 ? fold_windows(windows, own_rows + lane, middles[chunk]) : Chunk{};
    });
    block.sync();
    EVOX_UNROLL
    for (int lane = 0; lane < kRawRows; ++lane) {
      own_rows[lane] = results[lane / kChunkRows][lane % kChunkRows];
    }
    block.sync();
    if (member < strip.output_count) {
      write_results(strip, member, rows);
    }
  }

  // raw_slot(row + distance), in a form in which a constant distance becomes an immediate.
  static EVOX_INLINE uint32_t slot_after(uint32_t row, uint32_t distance) {
    return raw_slot(row + distance % kRawRows) + raw_slot(distance - distance % kRawRows);
  }

  EVOX_INLINE void load_rows(const Strip& strip, int member, float* rows) const {
    const int team_size = strips.teams().size();
    const uint64_t first = strip.start + member * strips.row_step();
    const uint64_t step = team_size * strips.row_step();
    const auto loaded =
        gather<float, kRawRows>(input, dtype, [&]<class Stored>(int lane, const Stored* elements) {
          return strip.is_real(member + lane * team_size) ? elements[first + lane * step]
                                                          : convert<Stored>(Fold::padding());
        });
    EVOX_UNROLL
    for (int lane = 0; lane < kRawRows; ++lane) {
      rows[slot_after(member, lane * team_size)] = loaded[lane];
    }
  }

  // For each of a thread's chunks, the rows after it, to the end of its first window. Those are
  // some whole chunks and the head of another. The whole ones are taken in runs that double, so
  // that work and rounding error grow with the logarithm of the window.
  EVOX_INLINE States find_middles(Block block, const float* own_rows, Shared& shared) const {
    const Teams teams = strips.teams();
    // The teams' chunks are interleaved. Only a chunk in which no window starts wraps round.
    const auto state_of = [&](uint32_t chunk) -> State& {
      const uint32_t in_strip = teams.member(block) * kChunksPerThread + chunk;
      return shared.of_chunk[(in_strip * teams.count() + teams.team(block)) % kChunks];
    };
    const uint32_t whole_chunks = strips.window().value() / kChunkRows - 1;
    const auto head_rows = static_cast<int>(strips.window().value() % kChunkRows);
    States runs = make_pack<kChunksPerThread>([&](int chunk) {
      State total = Fold::identity();
      EVOX_UNROLL
      for (int lane = 0; lane < kChunkRows; ++lane) {
        if (lane == head_rows) {
          state_of(chunk) = total;
        }
        total = fold.absorb(total, own_rows[chunk * kChunkRows + lane]);
      }
      return total;
    });
    block.sync();
    States middles =
        make_pack<kChunksPerThread>([&](int chunk) { return state_of(chunk + 1 + whole_chunks); });
    EVOX_NO_UNROLL
    for (uint32_t length = 1; length <= whole_chunks; length *= 2) {
      block.sync();
      EVOX_UNROLL
      for (int chunk = 0; chunk < kChunksPerThread; ++chunk) {
        state_of(chunk) = runs[chunk];
      }
      block.sync();
      const uint32_t taken = whole_chunks & (length - 1);
      EVOX_UNROLL
      for (int chunk = 0; chunk < kChunksPerThread; ++chunk) {
        if ((whole_chunks & length) != 0) {
          middles[chunk] = Fold::combine(middles[chunk], state_of(chunk + 1 + taken));
        }
        runs[chunk] = Fold::combine(runs[chunk], state_of(chunk + length));
      }
    }
    return middles;
  }

  EVOX_INLINE Chunk fold_windows(ChunkWindows windows, const float* chunk, State middle) const {
    Pack<State, kChunkRows> suffixes;
    State suffix = Fold::identity();
    EVOX_UNROLL
    for (int lane = kChunkRows - 1; lane >= 0; --lane) {
      suffixes[lane] = suffix = fold.absorb(suffix, chunk[lane]);
    }
    return fold.results(windows, [&](int lane) {
      if (lane > 0) {
        // Past the last window, any row of this strip will do.
        const int start = smaller(lane, windows.count - 1);
        middle = fold.absorb(middle, windows.row(start + windows.window - 1));
      }
      return Fold::combine(suffixes[lane], middle);
    });
  }

  EVOX_INLINE void write_results(const Strip& strip, int member, const float* rows) const {
    const int team_size = strips.teams().size();
    const int64_t step = team_size * strips.output_step();
    Fold::write(target, strip.first_output, [&](const auto& write) {
      int64_t index = strip.first_output + member * strips.output_step();
      EVOX_UNROLL
      for (int lane = 0; lane < kRawRows; ++lane, index += step) {
        if (lane * team_size >= strip.output_count - member) {
          break;
        }
        write(index,
              rows[slot_after(member * strips.stride(), lane * team_size * strips.stride())]);
      }
    });
  }
};

}  // namespace evox_ops::cuda
