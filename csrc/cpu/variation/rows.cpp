// _take_rows and _keep_better.

#include <atomic>
#include <cstring>

#include "cpu/base/runtime.h"
#include "cpu/variation/selection.h"

namespace evox_ops::cpu {
namespace {

// A row is copied as two pieces of kPiece bytes, which may overlap, or whole if kPiece is 0. A call
// of memcpy costs more than a short row does.
template <int64_t kPiece>
bool copy_rows(const TakeCall call, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    const std::byte* source = call.find(call.rows[i]);
    if (source == nullptr) {
      return false;
    }
    std::byte* target = call.out + i * call.row_bytes;
    memcpy(target, source, kPiece == 0 ? call.row_bytes : kPiece);
    if constexpr (kPiece != 0) {
      memcpy(target + call.row_bytes - kPiece, source + call.row_bytes - kPiece, kPiece);
    }
  }
  return true;
}

}  // namespace

void contest(const ContestCall& call) {
  visit_dtype(call.dtype, [&]<class T>() {
    parallel_for(call.count, kGrainElements, [&](int64_t begin, int64_t end) {
      const ContestCall own = call;  // No store can change a copy, so the loop is vectorised.
      for (int64_t i = begin; i < end; ++i) {
        own.settle<T>(i);
      }
    });
  });
}

bool take_rows(const TakeCall& call) {
  const int64_t bytes = call.row_bytes;
  const auto copy = bytes < 4 || bytes > 64 ? copy_rows<0>
                    : bytes <= 8            ? copy_rows<4>
                    : bytes <= 16           ? copy_rows<8>
                    : bytes <= 32           ? copy_rows<16>
                                            : copy_rows<32>;
  std::atomic<bool> are_rows = true;
  parallel_for(call.count, ceil_div(kGrainElements, 4 + bytes / 4),
               [&](int64_t begin, int64_t end) {
                 if (!copy(call, begin, end)) {
                   are_rows = false;
                 }
               });
  return are_rows;
}

}  // namespace evox_ops::cpu
