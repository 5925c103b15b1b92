// ewm. A thread walks a chunk of a line. If a line has several, a first walk finds their states,
// and a second one starts from what lies before. The host cannot look at the data, so the dtypes
// that may hold extreme numbers always take Ranged.

#include "core/ewm/summary.h"
#include "core/ewm/terms.h"
#include "cuda/base/pack.h"
#include "cuda/ewm/starts.h"

namespace evox_ops::cuda {
namespace {

// Enough to fill a large GPU.
constexpr int64_t kWantedChunks = int64_t{1} << 17;
// This keeps the states smaller than the input.
constexpr int64_t kLeastChunk = 128;
// The positions of each chunk that pass through shared memory together: a sector of float32.
constexpr int kBatch = 8;

template <class Scan, bool kIsRanged, bool kWrites>
struct WalkChunks {
  using State = typename Scan::State;
  static constexpr int kThreads = 128;
  static constexpr int kResidentBlocks = 1;

  struct Shared {
    int64_t first[kThreads];
    int length[kThreads];
    // The bits of a float64, or of an int64 for Ranged. An odd pitch spreads them over the banks.
    int64_t words[Scan::kInputs][kThreads][kBatch + 1];
  };

  Scan scan;
  EwmCall call;
  int chunk;
  int64_t chunks;
  State* states;  // null if a line is one chunk

  // Ranged has a second loop within the first, which this could not describe.
  int64_t rounds() const {
    return kIsRanged ? 0 : ceil_div(chunk, kBatch);
  }

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const int64_t index = block.index * kThreads + block.thread;
    const int64_t column = index % call.inner;
    const int64_t number = index / call.inner % chunks;
    const int64_t plane = index / call.inner / chunks;
    const int64_t top = call.is_reversed ? call.length - 1 - number * chunk : number * chunk;
    const int64_t left = plane < call.outer ? call.length - number * chunk : 0;
    const auto length = static_cast<int>(smaller<int64_t>(chunk, left));
    const int64_t place = (number * call.outer + plane) * call.inner + column;
    const bool has_state = length > 0 && states != nullptr;
    shared.first[block.thread] = (plane * call.length + top) * call.inner + column;
    shared.length[block.thread] = length;
    State state = kWrites ? (has_state ? states[place] : State{}) : Scan::identity();
    block.sync();
    EVOX_NO_UNROLL
    for (int done = 0; done < chunk; done += kBatch) {
      fetch(block, shared, done);
      block.sync();
      EVOX_UNROLL_BY(kIsRanged ? 1 : kBatch)
      for (int i = 0; i < kBatch; ++i) {
        if (done + i < length) {
          shared.words[0][block.thread][i] =
              bit_cast<int64_t>(step(state, shared, block.thread, i));
        }
      }
      block.sync();
      if constexpr (kWrites) {
        deliver(block, shared, done);
      }
    }
    if (has_state && !kWrites) {
      states[place] = state;
    }
  }

  EVOX_INLINE double step(State& state, const Shared& shared, int owner, int i) const {
    if constexpr (kIsRanged) {
      return ewm::step_exactly(scan, state, shared.words[0][owner][i], call.dtype);
    } else {
      const auto number = [&](int input) {
        return bit_cast<double>(shared.words[input][owner][i]);
      };
      if constexpr (Scan::kInputs == 3) {
        return scan.step(state, number(0), number(1), number(2));
      } else {
        return scan.step(state, number(0), Scan::kInputs == 2 ? number(Scan::kInputs - 1) : 0);
      }
    }
  }

  // Calls `move(owner, i, offset)` for this thread's share of a batch. Neighbouring threads get
  // neighbours in memory, and each the same share every time.
  template <class Move>
  EVOX_INLINE void for_share(Block block, const Shared& shared, int done, const Move& move) const {
    const bool is_along = call.inner < kBatch;
    const int64_t stride = call.is_reversed ? -call.inner : call.inner;
    EVOX_UNROLL
    for (int turn = 0; turn < kBatch; ++turn) {
      const int owner =
          is_along ? turn * (kThreads / kBatch) + block.thread / kBatch : block.thread;
      const int i = is_along ? block.thread % kBatch : turn;
      if (done + i < shared.length[owner]) {
        move(owner, i, shared.first[owner] + (done + i) * stride);
      }
    }
  }

  EVOX_INLINE void fetch(Block block, Shared& shared, int done) const {
    const auto fetch_as = [&]<class T>() {
      for_share(block, shared, done, [&](int owner, int i, int64_t offset) {
        for (int input = 0; input < Scan::kInputs; ++input) {
          const std::byte* data = call.inputs[input];
          shared.words[input][owner][i] = kIsRanged || (Scan::kReadsTerms && input > 0)
                                              ? reinterpret_cast<const int64_t*>(data)[offset]
                                              : bit_cast<int64_t>(convert_natively<double>(
                                                    reinterpret_cast<const T*>(data)[offset]));
        }
      });
    };
    if constexpr (kIsRanged) {
      fetch_as.template operator()<int64_t>();
    } else {
      visit_stored(call.dtype, fetch_as);
    }
  }

  EVOX_INLINE void deliver(Block block, const Shared& shared, int done) const {
    with_store<double>(call.out, call.out_dtype, [&](const auto& store) {
      for_share(block, shared, done, [&](int owner, int i, int64_t offset) {
        store(offset, bit_cast<double>(shared.words[0][owner][i]));
      });
    });
  }
};

// The state of what comes before each line.
template <class State>
struct Resume {
  EwmCall call;
  State* states;

  EVOX_INLINE void operator()(int64_t line) const {
    states[line] = ewm::converted<State>(ewm::merge_earlier(call, line));
  }
};

template <class State>
struct Summarise {
  const State* totals;
  ewm::Summary* summaries;

  EVOX_INLINE void operator()(int64_t line) const {
    summaries[line] = ewm::converted<ewm::Summary>(totals[line]);
  }
};

template <class Scan, bool kIsRanged>
void scan_chunks(const EwmCall& call) {
  using State = typename Scan::State;
  using Total = WalkChunks<Scan, kIsRanged, false>;
  using Walk = WalkChunks<Scan, kIsRanged, true>;
  const int64_t lines = call.outer * call.inner;
  const int64_t fair = ceil_div(lines * call.length, kWantedChunks * kBatch) * kBatch;
  const auto chunk = static_cast<int>(smaller(larger(fair, kLeastChunk), call.length));
  const int64_t chunks = ceil_div(call.length, chunk);
  const int64_t blocks = ceil_div(lines * chunks, Walk::kThreads);
  const Scan scan(call.ewm);
  if constexpr (std::is_same_v<Scan,
                               ewm::Variance<std::conditional_t<kIsRanged, Ranged, double>>>) {
    if (call.summaries != nullptr) {
      Scratch<State> states(lines * chunks);
      launch_blocks(blocks, Total{scan, call, chunk, chunks, states.data()});
      const Scratch<State> totals = find_totals(scan, std::move(states), lines, chunks);
      launch(lines,
             Summarise<State>{totals.data(), reinterpret_cast<ewm::Summary*>(call.summaries)});
      return;
    }
  }
  // What comes before the input counts as one more chunk.
  const int64_t earlier = call.earlier_parts > 0 ? 1 : 0;
  Scratch<State> states;
  State* own = nullptr;
  if (earlier + chunks > 1) {
    states = Scratch<State>(lines * (earlier + chunks));
    own = states.data() + lines * earlier;
    if constexpr (ewm::kResumes<State>) {
      if (earlier > 0) {
        launch(lines, Resume<State>{call, states.data()});
      }
    }
    launch_blocks(blocks, Total{scan, call, chunk, chunks, own});
    find_starts(scan, states.data(), lines, earlier + chunks);
  }
  launch_blocks(blocks, Walk{scan, call, chunk, chunks, own});
}

bool scan(const EwmCall& call) {
  if (ewm::may_be_extreme(call.dtype)) {
    if (is_of_gradient(call.ewm.term)) {
      return false;
    }
    ewm::visit_scan<Ranged>(call.ewm.term,
                            [&]<class Scan>() { scan_chunks<Scan, Scan::kInputs == 1>(call); });
  } else {
    ewm::visit_scan<double>(call.ewm.term, [&]<class Scan>() { scan_chunks<Scan, false>(call); });
  }
  return true;
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::EwmKernels evox_ops::EwmKernels::EVOX_CUDA_TABLE{cuda::scan};
