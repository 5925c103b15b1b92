#include "cpu/ewm/walker.h"

#include <algorithm>
#include <cstring>

namespace evox_ops::cpu {
namespace {

// The dtype in which the loop reads or writes these elements.
DType loop_dtype(DType dtype) {
  return size_of(dtype) <= 2 || dtype == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64;
}

// Tiles of a multiple of this height keep their lines' alignment, and fill each shuffle.
constexpr int64_t kRowsInStep = 16;

}  // namespace

std::byte* Walker::Buffer::reserve(int64_t count) {
  if (count > count_) {
    std::fill_n(memory_.reserve<double>(count), count, 0);
    count_ = count;
  }
  return memory_.data();
}

void Walker::begin(const Strip& strip, int fields) {
  strip_ = strip;
  pitch_ = ceil_div(strip.extent.columns, kScanLanes) * kScanLanes;
  memset(states_.reserve(fields * pitch_), 0, fields * pitch_ * sizeof(double));
  memset(marks_.reserve(pitch_), 0, pitch_ * sizeof(double));
}

void Walker::walk(bool writes) {
  const auto [offset, steps, extent] = strip_;
  ScanTile tile{};
  tile.reads_float32 = loop_dtype(call_.dtype) == DType::kFloat32;
  tile.writes_float32 = loop_dtype(call_.out_dtype) == DType::kFloat32;
  tile.states = states_.data();
  tile.marks = marks_.data();
  tile.least_huge = is_floating(call_.dtype) ? ewm::kLeastHuge : ewm::kLeastHugeInteger;
  if (steps.column == 1 && extent.columns == pitch_ && loop_dtype(call_.dtype) == call_.dtype &&
      loop_dtype(call_.out_dtype) == call_.out_dtype) {
    for (int i = 0; i < input_count(); ++i) {
      tile.inputs[i] = call_.inputs[i] + offset * size_of(call_.dtype_of(i));
    }
    tile.out = writes ? call_.out + offset * size_of(call_.out_dtype) : nullptr;
    scan(tile, steps.row, extent.rows);
  } else {
    walk_staged(tile, writes);
  }
}

void Walker::walk_staged(ScanTile tile, bool writes) {
  const auto [offset, steps, extent] = strip_;
  const int64_t height = ceil_div(kScanTileElements, pitch_ * kRowsInStep) * kRowsInStep;
  for (int64_t done = 0; done < extent.rows; done += height) {
    const int64_t rows = smaller(height, extent.rows - done);
    const int64_t top = call_.is_reversed ? extent.rows - done - rows : done;
    const Strip part{offset + top * steps.row, steps, {rows, extent.columns}};
    for (int i = 0; i < input_count(); ++i) {
      tile.inputs[i] = stage(i, part);
    }
    tile.out = writes ? results_.reserve(rows * pitch_) : nullptr;
    if (steps.row == 1) {
      // After a strip's last tile comes the first of the strip beside it.
      const int64_t next = done + rows == extent.rows ? offset + extent.columns * steps.column
                           : call_.is_reversed        ? part.offset - height
                                                      : part.offset + height;
      tile.upcoming[0] = {call_.out, part.offset, steps.column,
                          writes ? size_of(call_.out_dtype) : 0};
      for (int i = 0; i < input_count(); ++i) {
        tile.upcoming[1 + i] = {call_.inputs[i], next, steps.column, size_of(call_.dtype_of(i))};
      }
    }
    scan(tile, pitch_, rows);
    if (writes) {
      unstage(part);
    }
  }
}

void Walker::scan(ScanTile tile, int64_t pitch, int64_t rows) const {
  tile.extent = {rows, pitch_};
  tile.pitch = call_.is_reversed ? -pitch : pitch;
  const int64_t first = call_.is_reversed ? (rows - 1) * pitch : 0;
  for (int i = 0; i < input_count(); ++i) {
    tile.inputs[i] += first * size_of(loop_dtype(call_.dtype_of(i)));
  }
  tile.out += tile.out != nullptr ? first * size_of(loop_dtype(call_.out_dtype)) : 0;
  EVOX_LOOP(scan_loop)(call_)(tile, call_.ewm);
}

const std::byte* Walker::stage(int input, const Strip& part) {
  const DType dtype = call_.dtype_of(input);
  const int64_t count = part.extent.rows * pitch_;
  const bool converts = loop_dtype(dtype) != dtype;
  std::byte* staged = inputs_[input].reserve(count);
  std::byte* copied = converts ? unconverted_.reserve(count) : staged;
  EVOX_LOOP(copy_loop)(size_of(dtype))(copied, {pitch_, 1},
                                       call_.inputs[input] + part.offset * size_of(dtype),
                                       part.steps, part.extent);
  if (converts) {
    EVOX_LOOP(convert_loop)(loop_dtype(dtype), dtype)(staged, copied, count);
  }
  return staged;
}

void Walker::unstage(const Strip& part) {
  const DType dtype = call_.out_dtype;
  const auto [rows, columns] = part.extent;
  const void* results = results_.data();
  if (loop_dtype(dtype) != dtype) {
    std::byte* converted = unconverted_.reserve(rows * pitch_);
    EVOX_LOOP(convert_loop)(dtype, loop_dtype(dtype))(converted, results, rows * pitch_);
    results = converted;
  }
  const CopyLoop copy = EVOX_LOOP(copy_loop)(size_of(dtype));
  std::byte* target = call_.out + part.offset * size_of(dtype);
  // The copy is fast along the target's dense dim.
  if (part.steps.row < part.steps.column) {
    copy(target, {part.steps.column, part.steps.row}, results, {1, pitch_}, {columns, rows});
  } else {
    copy(target, part.steps, results, {pitch_, 1}, part.extent);
  }
}

}  // namespace evox_ops::cpu
