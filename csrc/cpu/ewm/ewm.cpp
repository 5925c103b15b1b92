// ewm. Each lane takes a line, or if those are few, a chunk of one. Only the shape decides which,
// so threads cannot change the bits.

#include <algorithm>
#include <atomic>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

#include "cpu/base/runtime.h"
#include "cpu/ewm/summaries.h"
#include "cpu/ewm/walker.h"

namespace evox_ops::cpu {
namespace {

// Lines that are transposed: enough to fill a shuffle, and few enough for the prefetcher.
constexpr int64_t kNarrowStrip = 16;
// The states of this many stay in the cache.
constexpr int64_t kWideStrip = 512;
// A narrow strip of chunks is one tile. Chunks a power of two apart would share the cache's sets.
constexpr int64_t kChunk = 240;
// Chunks take two passes, which a full vector of them repays.
constexpr int64_t kLeastChunkedLength = kScanLanes * kChunk;

template <class State>
constexpr int kFieldCount = ewm::Fields<State, double>::kCount;

int64_t start_of_line(const EwmCall& call, int64_t line) {
  return line / call.inner * call.length * call.inner + line % call.inner;
}

void put_summary(const EwmCall& call, int64_t line, const ewm::Summary& summary) {
  store(call.summaries + line * sizeof(summary), summary);
}

// For a line with extreme numbers, which no reversed scan looks for. Returns whether it could.
bool redo_ranged(const EwmCall& call, int64_t line) {
  if (is_of_gradient(call.ewm.term)) {
    return false;
  }
  const int64_t start = start_of_line(call, line);
  const ConvertLoop narrow =
      EVOX_WIDE_LOOP_IF(false, convert_loop)(call.out_dtype, DType::kFloat64);
  ewm::visit_scan<Ranged>(call.ewm.term, [&]<class Scan>() {
    using State = typename Scan::State;
    if constexpr (ewm::kResumes<State>) {
      const Scan scan(call.ewm);
      State state = call.summaries != nullptr
                        ? Scan::identity()
                        : ewm::converted<State>(ewm::merge_earlier(call, line));
      for (int64_t i = 0; i < call.length; ++i) {
        const int64_t offset = start + i * call.inner;
        const auto bits = load<int64_t>(call.inputs[0] + offset * sizeof(int64_t));
        const double result = ewm::step_exactly(scan, state, bits, call.dtype);
        if (call.out != nullptr) {
          std::byte* target = call.out + offset * size_of(call.out_dtype);
          narrow != nullptr ? narrow(target, &result, 1) : store(target, result);
        }
      }
      if constexpr (std::is_same_v<State, ewm::Summary>) {
        if (call.summaries != nullptr) {
          put_summary(call, line, state);
        }
      }
    }
  });
  return true;
}

// After a scan in float64. Returns what `redo_ranged` does, if that is needed.
bool finish_line(const EwmCall& call,
                 int64_t line,
                 bool met_extreme,
                 const FadingStd<double>::State& end) {
  const bool follows_extreme = call.earlier_parts > 0 && ewm::may_be_extreme(call.dtype) &&
                               !is_ordinary(ewm::merge_earlier(call, line));
  if (met_extreme || follows_extreme) {
    return redo_ranged(call, line);
  }
  if (call.summaries != nullptr) {
    put_summary(call, line, summarise(call, start_of_line(call, line), end));
  }
  return true;
}

int64_t strip_width(const EwmCall& call, int64_t planes, int64_t columns, bool is_dense) {
  const int64_t widest = is_dense ? kWideStrip : kScanTileElements / call.length;
  const int64_t sharing = ceil_div(thread_count(), planes);
  const int64_t strips =
      ceil_div(columns, std::clamp(widest, kNarrowStrip, kWideStrip) * sharing) * sharing;
  return ceil_div(columns, strips * kNarrowStrip) * kNarrowStrip;
}

template <class State>
bool scan_lines(const EwmCall& call) {
  const int64_t slab = call.length * call.inner;
  const bool is_dense = call.inner >= smaller(call.outer, kScanLanes);
  const int64_t planes = is_dense ? call.outer : call.inner;
  const int64_t columns = is_dense ? call.inner : call.outer;
  const int64_t plane_step = is_dense ? slab : 1;
  const Steps steps{call.inner, is_dense ? 1 : slab};
  const int64_t width = strip_width(call, planes, columns, is_dense);
  const int64_t strips = ceil_div(columns, width);
  const int64_t grain = kGrainElements / (smaller(width, columns) * call.length);
  const bool is_part = call.earlier_parts > 0 || call.summaries != nullptr;
  std::atomic<bool> is_done = true;
  parallel_for(planes * strips, grain, [&](int64_t begin, int64_t end) {
    Walker walker(call);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % strips * width;
      const int64_t count = smaller(width, columns - first);
      const int64_t plane = task / strips;
      const int64_t offset = plane * plane_step + first * steps.column;
      const auto line_in = [&](int64_t column) {
        return is_dense ? plane * call.inner + first + column
                        : (first + column) * call.inner + plane;
      };
      walker.begin({offset, steps, {call.length, count}}, kFieldCount<State>);
      for (int64_t column = 0; column < count && call.earlier_parts > 0; ++column) {
        walker.set_state(column, first_state<State>(call, line_in(column)));
      }
      walker.walk(/*writes=*/call.out != nullptr);
      for (int64_t column = 0; column < count; ++column) {
        if ((is_part || walker.met_extreme(column)) &&
            !finish_line(call, line_in(column), walker.met_extreme(column),
                         last_state(walker.state<State>(column)))) {
          is_done = false;
        }
      }
    }
  });
  return is_done;
}

// Calls `body(walker, first, count)` for each strip of chunks, which are numbered line by line. A
// line's last chunk may be short, and so is a strip by itself.
void for_chunks(const EwmCall& call,
                int fields,
                const std::function<void(Walker&, int64_t, int64_t)>& body) {
  const int64_t last = ceil_div(call.length, kChunk) - 1;
  const int64_t strips = ceil_div(last, kNarrowStrip) + 1;
  const int64_t lines = call.outer * call.inner;
  const int64_t grain = kGrainElements / (kNarrowStrip * kChunk);
  parallel_for(lines * strips, grain, [&](int64_t begin, int64_t end) {
    Walker walker(call);
    for (int64_t task = begin; task < end; ++task) {
      // Lines that are interleaved in memory take turns.
      const int64_t line = task / (strips * call.inner) * call.inner + task % call.inner;
      const int64_t first = smaller(task / call.inner % strips * kNarrowStrip, last);
      const Extent extent = first < last ? Extent{kChunk, smaller(kNarrowStrip, last - first)}
                                         : Extent{call.length - last * kChunk, 1};
      const Steps steps{call.inner, kChunk * call.inner};
      walker.begin({start_of_line(call, line) + first * steps.column, steps, extent}, fields);
      body(walker, line * (last + 1) + first, extent.columns);
    }
  });
}

template <class Scan>
bool scan_chunks(const EwmCall& call) {
  using State = typename Scan::State;
  const int64_t lines = call.outer * call.inner;
  const int64_t chunks = ceil_div(call.length, kChunk);
  Scratch memory;
  auto* states = memory.reserve<State>(lines * chunks);
  std::vector<uint8_t> is_extreme(lines * chunks);
  std::vector<FadingStd<double>::State> ends(lines);
  for_chunks(call, kFieldCount<State>, [&](Walker& walker, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      walker.set_state(i, Scan::identity());
    }
    walker.walk(/*writes=*/false);
    for (int64_t i = 0; i < count; ++i) {
      states[first + i] = walker.state<State>(i);
    }
  });
  const Scan scan(call.ewm);
  for (int64_t line = 0; line < lines; ++line) {
    auto before = first_state<State>(call, line);
    for (int64_t i = 0; i < chunks; ++i) {
      const int64_t chunk = line * chunks + (call.is_reversed ? chunks - 1 - i : i);
      const State after = scan.merge(before, states[chunk]);
      if constexpr (std::is_same_v<Scan, FadingStd<double>>) {
        is_extreme[chunk] = scan.fades(before, states[chunk], after);
      }
      states[chunk] = std::exchange(before, after);
    }
  }
  for_chunks(call, kFieldCount<State>, [&](Walker& walker, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      walker.set_state(i, states[first + i]);
    }
    walker.walk(/*writes=*/call.out != nullptr);
    for (int64_t i = 0; i < count; ++i) {
      is_extreme[first + i] |= static_cast<uint8_t>(walker.met_extreme(i));
    }
    if ((first + count) % chunks == 0) {
      ends[first / chunks] = last_state(walker.state<State>(count - 1));
    }
  });
  for (int64_t line = 0; line < lines; ++line) {
    const uint8_t* marks = is_extreme.data() + line * chunks;
    if (!finish_line(call, line, std::count(marks, marks + chunks, 1) > 0, ends[line])) {
      return false;
    }
  }
  return true;
}

bool scan(const EwmCall& call) {
  const bool has_few_lines = larger(call.outer, call.inner) < kScanLanes;
  return visit_scan_of<double>(call, [&]<class Scan>() {
    return has_few_lines && call.length >= kLeastChunkedLength
               ? scan_chunks<Scan>(call)
               : scan_lines<typename Scan::State>(call);
  });
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::EwmKernels evox_ops::EwmKernels::kCpu{cpu::scan};
