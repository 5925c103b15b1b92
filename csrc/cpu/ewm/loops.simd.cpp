#include "cpu/ewm/loops.h"

#include "cpu/base/intrinsics.h"

namespace evox_ops::cpu {
namespace {

using V = Vector<double>;

// A state stays in registers for this many rows. With more, rows that lie a power of two apart
// would push each other out of the cache.
constexpr int64_t kRowsAtOnce = 4;

// The processor's own prefetcher does not follow a walk down columns.
constexpr int64_t kRowsAhead = 2 * kRowsAtOnce;

template <class In>
EVOX_INLINE V read(const std::byte* data, int64_t offset, int64_t pitch) {
  const In* source = reinterpret_cast<const In*>(data) + offset;
  prefetch(source, kRowsAhead * pitch * sizeof(In));
  return load_widened<V>(source);
}

template <class Out>
EVOX_INLINE void write(std::byte* data, int64_t offset, int64_t pitch, V result) {
  Out* target = reinterpret_cast<Out*>(data) + offset;
  prefetch(target, kRowsAhead * pitch * sizeof(Out));
  store(target, __builtin_convertvector(result, Lanes<Out, kLanes<double>>));
}

EVOX_INLINE void mark_extremes(double* marks, V x, double least_huge) {
  const V size = wrapping_abs(x);
  V marked = load<V>(marks);
  marked = (size > 0 ? size : splat<V>(1)) < ewm::kLeastOrdinary ? splat<V>(1) : marked;
  store(marks, (size < kHighest<double> ? size : V{}) >= least_huge ? splat<V>(1) : marked);
}

EVOX_INLINE void prefetch_run(const Upcoming& next, int64_t column, int64_t first, int64_t count) {
  const int64_t start = (next.offset + column * next.pitch + first) * next.element_size;
  for (int64_t byte = 0; byte < count * next.element_size; byte += kCacheLineBytes) {
    prefetch(next.data, start + byte);
  }
}

template <class Scan, class In>
EVOX_INLINE V step_at(const Scan& scan,
                      typename Scan::State& state,
                      const ScanTile& tile,
                      int64_t offset,
                      int64_t column) {
  using Other = std::conditional_t<Scan::kReadsTerms, double, In>;
  const V x = read<In>(tile.inputs[0], offset, tile.pitch);
  const V y = Scan::kInputs > 1 ? read<Other>(tile.inputs[1], offset, tile.pitch) : V{};
  if constexpr (Scan::kInputs == 3) {
    return scan.step(state, x, y, read<Other>(tile.inputs[2], offset, tile.pitch));
  } else if constexpr (std::is_same_v<In, double> && !Scan::kReadsTerms &&
                       !std::is_same_v<Scan, ewm::Carry<V>>) {
    double* marks = tile.marks + column;
    const auto old = state;
    const V result = scan.step(state, x, y);
    mark_extremes(marks, x, tile.least_huge);
    if constexpr (Scan::kInputs == 2) {
      mark_extremes(marks, y, tile.least_huge);
    }
    if constexpr (requires { scan.fades(old, state); }) {
      store(marks, scan.fades(old, state) ? splat<V>(1) : load<V>(marks));
    }
    return result;
  } else {
    return scan.step(state, x, y);
  }
}

// The tile is a copy, which no store can change.
template <class Scan, class In>
void scan_rows(const ScanTile tile, const Ewm& ewm) {
  const Scan scan(ewm);
  const auto [rows, columns] = tile.extent;
  int64_t turn = 0;
  for (int64_t top = 0; top < rows; top += kRowsAtOnce) {
    // As many elements as these rows hold, from each column in turn.
    for (int i = 0; i <= Scan::kInputs; ++i) {
      prefetch_run(tile.upcoming[i], turn, top - turn * kRowsAtOnce, kRowsAtOnce * columns);
    }
    turn = turn + 1 < columns ? turn + 1 : 0;
    const int64_t bottom = smaller(top + kRowsAtOnce, rows);
    for (int64_t column = 0; column < columns; column += kLanes<double>) {
      auto state = load_fields<typename Scan::State, V>(tile.states + column, columns);
#pragma GCC unroll 1
      for (int64_t row = top; row < bottom; ++row) {
        const int64_t offset = row * tile.pitch + column;
        const V result = step_at<Scan, In>(scan, state, tile, offset, column);
        if (tile.out != nullptr && tile.writes_float32) {
          write<float>(tile.out, offset, tile.pitch, result);
        } else if (tile.out != nullptr) {
          write<double>(tile.out, offset, tile.pitch, result);
        }
      }
      store_fields<V>(tile.states + column, columns, state);
    }
  }
}

template <class Scan>
void scan_tile(const ScanTile& tile, const Ewm& ewm) {
  (tile.reads_float32 ? scan_rows<Scan, float> : scan_rows<Scan, double>)(tile, ewm);
}

}  // namespace

template <Isa>
ScanLoop scan_loop(const EwmCall& call) {
  return visit_scan_of<V>(call, []<class Scan>() -> ScanLoop { return scan_tile<Scan>; });
}

template ScanLoop scan_loop<kIsa>(const EwmCall&);

}  // namespace evox_ops::cpu
