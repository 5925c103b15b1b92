// clamp, maximum and minimum.

#include <algorithm>
#include <optional>

#include "cuda/base/operands.h"
#include "cuda/elementwise/output.h"

namespace evox_ops::cuda {
namespace {

// `read(k)` gives the lanes of operand k. All loads start before the first comparison.
template <class T, class Read>
EVOX_INLINE auto select_lanes(Selection selection, const Read& read) {
  auto results = read(0);
  auto bounds = read(1);
  constexpr int kLanes = sizeof(results) / sizeof(results[0]);
  const auto highs = selection == Selection::kClamp ? read(2) : bounds;
  if (selection != Selection::kMinimum) {
    results = make_pack<kLanes>([&](int lane) { return maximum<T>(results[lane], bounds[lane]); });
  }
  if (selection != Selection::kMaximum) {
    results = make_pack<kLanes>([&](int lane) { return minimum<T>(results[lane], highs[lane]); });
  }
  return results;
}

// For any layout. With kConverts, operands may have any dtype, and a thread takes one element.
template <class T, bool kConverts>
struct Select {
  using Lane = typename Order<T>::Lane;
  static constexpr int kLanes = kConverts ? 1 : kStridedLanes<T>;

  Selection selection;
  PackedOutput<Lane, kLanes> out;
  Operands<3, kLanes> operands{};

  EVOX_INLINE void operator()(int64_t index) const {
    const int64_t first = index * kLanes;
    const auto read = [&](int operand) {
      if constexpr (kConverts) {
        return operands.map(operand, first, [](auto x) { return bit_cast<Lane>(convert<T>(x)); });
      } else {
        return operands.template read<Lane>(operand, first);
      }
    };
    out.write_some(first, select_lanes<T>(selection, read), out.kAllLanes);
  }
};

template <class Kernel>
void launch_select(Selection selection, const Dims& sizes, Inputs operands, const Output& out) {
  Kernel kernel{selection, {out, sizes}};
  for (const Input& operand : operands) {
    kernel.operands.add(operand, sizes, out.strides);
  }
  launch(kernel.out.pack_count(), kernel);
}

enum class Shape : uint8_t { kDense, kConstant, kOneRow, kOneColumn };

// Which shapes a kernel has code for, besides kDense and kConstant.
enum class Vectors : uint8_t { kNone, kRows, kRowsAndColumns };

// The operands of a call whose output is a matrix, each of them one of these shapes.
struct Matrix {
  struct Operand {
    const std::byte* data;
    Bits128 constant;
    Shape shape;
    uint32_t stride_bytes;
  };

  Operand operands[3];
  NarrowDivisor width;
  Vectors vectors;
};

std::optional<Matrix> as_matrix(const Dims& sizes, Inputs operands, const Output& out) {
  SmallVector<const Dims*> strides{&out.strides};
  for (const Input& operand : operands) {
    strides.push_back(&operand.strides);
  }
  Layout layout = make_layout(sizes, strides, [](size_t /*dim*/) { return true; });
  if (layout.loops().size() > 2 || layout.count() > max_narrow_count()) {
    return std::nullopt;
  }
  const Layout::Loop columns = layout.take();
  const Layout::Loop rows = layout.take();
  Matrix matrix{{}, NarrowDivisor(columns.size), Vectors::kNone};
  for (size_t i = 0; i < operands.size(); ++i) {
    const Input& input = operands[i];
    const int64_t across = columns.strides[i + 1];
    const int64_t down = rows.strides[i + 1];
    const int64_t stride_bytes = (across + down) * size_of(input.dtype);
    Shape shape = Shape::kConstant;
    if (across == 1 && down == rows.strides[0] && is_aligned(input, kAccessBytes)) {
      shape = Shape::kDense;
    } else if (input.data != nullptr) {
      if ((across != 0 && down != 0) || stride_bytes > UINT32_MAX) {
        return std::nullopt;
      }
      shape = down == 0 ? Shape::kOneRow : Shape::kOneColumn;
      matrix.vectors =
          larger(matrix.vectors, down == 0 ? Vectors::kRows : Vectors::kRowsAndColumns);
    }
    matrix.operands[i] = {input.data, input.constant, shape, static_cast<uint32_t>(stride_bytes)};
  }
  return matrix;
}

// A pack's row and column take one multiplication, and its lanes count on from there.
template <class T, Vectors kVectors>
struct SelectInMatrix {
  using Lane = typename Order<T>::Lane;
  static constexpr int kLanes = larger(kLanesPerAccess<T>, kDenseLanes);

  Selection selection;
  PackedOutput<Lane, kLanes> out;
  Matrix matrix;
  NarrowPacks<kLanes> packs{out.count};

  EVOX_INLINE void operator()(int64_t thread) const {
    packs.visit(thread, [&]<int kCount>(uint32_t first) {
      Pack<uint32_t, kCount> columns;
      const NarrowDivisor::Result start = matrix.width.divide(first);
      columns[0] = start.remainder;
      EVOX_UNROLL
      for (int lane = 1; lane < kCount; ++lane) {
        // Short of the row's end, the difference wraps round to a high number.
        columns[lane] =
            smaller(columns[lane - 1] + 1, columns[lane - 1] + 1 - matrix.width.value());
      }
      out.write(first, select_lanes<T>(selection, [&](int operand) {
                  return read(matrix.operands[operand], first, start.quotient, columns);
                }));
    });
  }

  template <int kCount>
  EVOX_INLINE Pack<Lane, kCount> read(const Matrix::Operand& operand,
                                      uint32_t first,
                                      uint32_t row,
                                      const Pack<uint32_t, kCount>& columns) const {
    const auto at = [&](uint32_t place) {
      return *reinterpret_cast<const Lane*>(operand.data + uint64_t{place} * operand.stride_bytes);
    };
    if (kVectors != Vectors::kNone && operand.shape == Shape::kOneRow) {
      return make_pack<kCount>([&](int lane) { return at(columns[lane]); });
    }
    if (kVectors == Vectors::kRowsAndColumns && operand.shape == Shape::kOneColumn) {
      return make_pack<kCount>(
          [&](int lane) { return at(row += lane > 0 && columns[lane] == 0 ? 1 : 0); });
    }
    if (operand.shape == Shape::kDense) {
      return *reinterpret_cast<const Pack<Lane, kCount>*>(
          reinterpret_cast<const Lane*>(operand.data) + first);
    }
    return make_pack<kCount>([&](int /*lane*/) { return load<Lane>(&operand.constant); });
  }
};

void select(Selection selection, const Dims& sizes, Inputs operands, const Output& out) {
  const bool converts = std::any_of(operands.begin(), operands.end(),
                                    [&](const Input& input) { return input.dtype != out.dtype; });
  const std::optional<Matrix> matrix = as_matrix(sizes, operands, out);
  const auto start = [](const auto& kernel) { launch(kernel.packs.thread_count(), kernel); };
  visit_dtype(out.dtype, [&]<class T>() {
    if (converts) {
      launch_select<Select<T, true>>(selection, sizes, operands, out);
    } else if (!matrix) {
      launch_select<Select<T, false>>(selection, sizes, operands, out);
    } else if (matrix->vectors == Vectors::kNone) {
      start(SelectInMatrix<T, Vectors::kNone>{selection, {out, sizes}, *matrix});
    } else if (matrix->vectors == Vectors::kRows) {
      start(SelectInMatrix<T, Vectors::kRows>{selection, {out, sizes}, *matrix});
    } else {
      start(SelectInMatrix<T, Vectors::kRowsAndColumns>{selection, {out, sizes}, *matrix});
    }
  });
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::ElementwiseKernels evox_ops::ElementwiseKernels::EVOX_CUDA_TABLE{cuda::select,
                                                                                 cuda::choose};
