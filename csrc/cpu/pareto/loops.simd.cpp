#include "cpu/pareto/loops.h"

#include "core/pareto/terms.h"
#include "cpu/base/intrinsics.h"

namespace evox_ops::cpu {
namespace {

// After this many objectives, hardly any member is still in the running.
constexpr int64_t kMaxRowsPerCheck = 16;

// A bit for each member of the tile that has no level above the point's.
EVOX_INLINE uint64_t find_candidates(const TileRow* tile, const uint32_t* levels, int64_t rows) {
  using V = Vector<uint8_t>;
  constexpr int64_t kParts = kTileSize / kVectorBytes;
  V differences[kParts] = {};
  for (int64_t row = 0; row < rows; ++row) {
    const V level = bit_cast<V>(splat<Vector<uint32_t>>(levels[row]));
    for (int64_t part = 0; part < kParts; ++part) {
      differences[part] |= level - load<V>(tile[row].levels + part * kVectorBytes);
    }
  }
  uint64_t is_worse = 0;
  for (int64_t part = 0; part < kParts; ++part) {
    is_worse |= top_bits(differences[part]) << (part * kVectorBytes);
  }
  return ~is_worse;
}

// The latest members come first: they are the worst in the first objective, and so the best in the
// others.
bool scan(const DominanceQuery& query,
          const TileRow* tiles,
          const int32_t* members,
          int64_t begin,
          int64_t end) {
  const int64_t rows = query.points.objectives - 1;
  for (int64_t tile = end; tile-- > begin;) {
    uint64_t candidates = UINT64_MAX;
    for (int64_t row = 0; row < rows && candidates != 0; row += kMaxRowsPerCheck) {
      candidates &= find_candidates(tiles + tile * rows + row, query.levels + row,
                                    smaller(kMaxRowsPerCheck, rows - row));
    }
    for (; candidates != 0; candidates &= candidates - 1) {
      if (query.is_dominated_by(members[tile * kTileSize + __builtin_ctzll(candidates)])) {
        return true;
      }
    }
  }
  return false;
}

template <class T>
void read_violations(
    uint64_t* __restrict keys, const void* violations, int64_t step, int64_t count, bool nan_last) {
  for (int64_t i = 0; i < count; ++i) {
    keys[i] = violation_key(static_cast<const T*>(violations)[i * step], nan_last);
  }
}

}  // namespace

template <Isa>
ViolationLoop violation_loop(DType dtype) {
  return visit_stored(dtype, []<class T>() -> ViolationLoop { return read_violations<T>; });
}

template <Isa>
DominanceScan dominance_scan() {
  return scan;
}

template ViolationLoop violation_loop<kIsa>(DType);
template DominanceScan dominance_scan<kIsa>();

}  // namespace evox_ops::cpu
