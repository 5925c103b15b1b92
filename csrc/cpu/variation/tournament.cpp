// tournament. A tile of rounds meets its entrants in turn, a key at a time, so that no branch
// depends on a key and many reads are under way at once.

#include "cpu/variation/selection.h"

#include <algorithm>
#include <array>

#include "cpu/variation/words.h"

namespace evox_ops::cpu {
namespace {

constexpr int64_t kTileRounds = 512;

// Plays `count` rounds of a set, from `first` on.
void play(const TournamentCall& call, int64_t set, int64_t first, int64_t count, Words& words) {
  const SetStream stream = stream_of(call.sets, set, 2 * call.rounds);
  int64_t* const holders = call.winners + set * call.rounds + first;
  std::array<int64_t, kTileRounds> entrants;  // NOLINT(*-member-init): written before it is read
  std::array<int, kTileRounds> verdicts;      // NOLINT(*-member-init)
  for (int64_t turn = 0; turn < call.size; ++turn) {
    const uint32_t* bits = words.draw(stream, static_cast<uint32_t>(turn), 2 * first, 2 * count);
    int64_t* const drawn = turn == 0 ? holders : entrants.data();
    for (int64_t i = 0, rows = call.rows; i < count; ++i) {
      drawn[i] = entrant_of(load<uint64_t>(bits + 2 * i), rows);
    }
    if (turn == 0) {
      continue;
    }
    std::fill_n(verdicts.begin(), count, 0);
    for (const Input& key : call.keys) {
      visit_stored(key.dtype, [&, step = key.strides[1]]<class T>() {
        const T* values = reinterpret_cast<const T*>(key.data) + set * key.strides[0];
        // Read first, so that the comparisons are vectorised.
        T ours[kTileRounds];
        T theirs[kTileRounds];
        for (int64_t i = 0; i < count; ++i) {
          ours[i] = values[entrants[i] * step];
          theirs[i] = values[holders[i] * step];
        }
        for (int64_t i = 0; i < count; ++i) {
          const int own = compare_keys(ours[i], theirs[i]);
          verdicts[i] += verdicts[i] == 0 ? own : 0;
        }
      });
    }
    const bool ties_by_row = call.ties_by_row;
    for (int64_t i = 0; i < count; ++i) {
      holders[i] = winner_of(entrants[i], holders[i], verdicts[i], ties_by_row);
    }
  }
}

}  // namespace

void tournament(const TournamentCall& call) {
  const int64_t per_set = ceil_div(call.rounds, kTileRounds);
  // An entrant costs about eight cheap operations.
  const int64_t tile_cost = 8 * call.size * smaller(call.rounds, kTileRounds);
  parallel_for(call.sets.count * per_set, ceil_div(kGrainElements, tile_cost),
               [&](int64_t begin, int64_t end) {
                 Words words;
                 for (int64_t tile = begin; tile < end; ++tile) {
                   const int64_t first = tile % per_set * kTileRounds;
                   play(call, tile / per_set, first, smaller(kTileRounds, call.rounds - first),
                        words);
                 }
               });
}

}  // namespace evox_ops::cpu
