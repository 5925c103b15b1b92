// Inner loops want dense elements of one dtype. These classes stand between them and any other
// layout or dtype, a cache-sized block at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/dtype.h"
#include "cpu/base/block.h"
#include "cpu/base/runtime.h"

namespace evox_ops::cpu {

// A few operands' blocks of this size fit the L1 cache together.
inline constexpr int64_t kStagedBytes = 4096;

inline bool is_dense(Steps steps, Extent extent) {
  return (extent.columns == 1 || steps.column == 1) &&
         (extent.rows == 1 || steps.row == extent.columns);
}

// Fills `bytes` with copies of the first `filled`.
inline void repeat(std::byte* data, int64_t filled, int64_t bytes) {
  for (; filled < bytes; filled *= 2) {
    memcpy(data + filled, data, smaller(filled, bytes - filled));
  }
}

// Amid scalar code, a few wide conversions would only lower the clock (see isa.h).
enum class Amid : uint8_t { kVectors, kScalars };

class BlockReader {
 public:
  BlockReader(DType from, DType to, Amid amid = Amid::kVectors)
      : from_(from), to_(to), copy_(EVOX_LOOP(copy_loop)(size_of(from))) {
    if (converts()) {
      convert_ = EVOX_WIDE_LOOP_IF(amid == Amid::kVectors, convert_loop)(to, from);
    }
  }

  bool converts() const {
    return needs_conversion(from_, to_);
  }

  // The block in dense rows: `source` itself if possible, else a copy that lasts until the next
  // call.
  const std::byte* read(const std::byte* source, Steps steps, Extent extent) {
    return !converts() && is_dense(steps, extent) ? source : read_copy(source, steps, extent);
  }

  std::byte* read_copy(const std::byte* source, Steps steps, Extent extent) {
    std::byte* target = staged_.reserve(extent.rows * extent.columns * size_of(to_));
    read_into(target, source, steps, extent);
    return target;
  }

  void read_into(std::byte* target, const std::byte* source, Steps steps, Extent extent) {
    const int64_t count = extent.rows * extent.columns;
    if (steps.row == 0 && extent.rows > 1) {
      read_into(target, source, steps, {1, extent.columns});
      repeat(target, extent.columns * size_of(to_), count * size_of(to_));
      return;
    }
    if (is_dense(steps, extent)) {
      steps = {0, 1};
      extent = {1, count};
    } else if (steps.row == extent.columns * steps.column) {
      extent = {1, count};
    }
    if (!converts()) {
      copy_(target, {extent.columns, 1}, source, steps, extent);
    } else if (steps.column == 1 && (extent.rows == 1 || extent.columns >= 32)) {
      for (int64_t row = 0; row < extent.rows; ++row) {
        convert_(target + row * extent.columns * size_of(to_),
                 source + row * steps.row * size_of(from_), extent.columns);
      }
    } else {
      std::byte* gathered = gathered_.reserve(count * size_of(from_));
      copy_(gathered, {extent.columns, 1}, source, steps, extent);
      convert_(target, gathered, count);
    }
  }

 private:
  DType from_;
  DType to_;
  CopyLoop copy_;
  ConvertLoop convert_ = nullptr;
  Scratch gathered_;
  Scratch staged_;
};

class RunWriter {
 public:
  RunWriter(DType from, DType to, Amid amid = Amid::kVectors)
      : converter_(from, to, amid), copy_(EVOX_LOOP(copy_loop)(size_of(to))) {}

  // Stores `count` dense elements, `step` apart.
  void write(std::byte* target, int64_t step, const std::byte* source, int64_t count) {
    if (step == 1) {
      converter_.read_into(target, source, {0, 1}, {1, count});
    } else {
      copy_(target, {0, step}, converter_.read(source, {0, 1}, {1, count}), {0, 1}, {1, count});
    }
  }

 private:
  BlockReader converter_;
  CopyLoop copy_;
};

}  // namespace evox_ops::cpu
