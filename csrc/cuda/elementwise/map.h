// Runs a Work on every pack of a call. Its `operator()(read, write)` gets the Words of operand k
// from `read(k)`, and hands those of output k to `write(k, words)`. It names its Element and Lane,
// and the most kOperands and kOutputs. All outputs lie alike.
#pragma once

#include <algorithm>

#include "cuda/base/operands.h"
#include "cuda/elementwise/matrix.h"
#include "cuda/elementwise/output.h"

namespace evox_ops::cuda {

inline const Dims& order_of(Outputs outs) {
  return std::ranges::find_if(outs, [](const Output& out) { return out.data != nullptr; })->strides;
}

template <class Work, int kLanes>
struct WorkOutputs {
  PackedOutput<typename Work::Lane, kLanes> each[Work::kOutputs]{};

  WorkOutputs(Outputs outs, const Dims& sizes) {
    for (size_t i = 0; i < outs.size(); ++i) {
      each[i] = {outs[i], sizes};
    }
  }

  EVOX_INLINE bool is_wanted(int output) const {
    return Work::kOutputs == 1 || each[output].data != nullptr;
  }
};

// For any layout. With kConverts, operands may have any dtype, and a thread takes one element.
template <class Work, bool kConverts>
struct MapNests {
  using Lane = typename Work::Lane;
  static constexpr int kLanes = kConverts ? 1 : kLanesPerAccess<Lane>;

  Work work;
  WorkOutputs<Work, kLanes> outs;
  Operands<Work::kOperands, kLanes> operands{};

  EVOX_INLINE void operator()(int64_t index) const {
    const int64_t first = index * kLanes;
    const auto read = [&](int operand) {
      if constexpr (kConverts) {
        return operands.map(operand, first, [](auto x) {
          return bit_cast<Lane>(convert<typename Work::Element>(x));
        });
      } else {
        return operands.template read_words<Lane>(operand, first);
      }
    };
    work(read, [&](int output, const auto& words) {
      if (outs.is_wanted(output)) {
        outs.each[output].write_some(first, words, outs.each[output].kAllLanes);
      }
    });
  }
};

template <bool kConverts, class Work>
void map_by_nests(const Work& work, const Dims& sizes, Inputs operands, Outputs outs) {
  MapNests<Work, kConverts> kernel{work, {outs, sizes}};
  for (const Input& operand : operands) {
    kernel.operands.add(operand, sizes, order_of(outs));
  }
  launch(kernel.outs.each[0].pack_count(), kernel);
}

template <class Work, Vectors kVectors>
struct MapMatrix {
  static constexpr int kLanes = kDenseLanes<typename Work::Lane>;

  Work work;
  WorkOutputs<Work, kLanes> outs;
  Matrix matrix;
  NarrowPacks<kLanes> packs{outs.each[0].count};

  EVOX_INLINE void operator()(int64_t thread) const {
    packs.visit(thread, [&]<int kCount>(uint32_t first) {
      const Cells<kCount> cells(matrix.width, first);
      const auto read = [&](int operand) {
        return matrix.operands[operand].template read<typename Work::Lane, kVectors>(cells);
      };
      work(read, [&](int output, const auto& words) {
        if (outs.is_wanted(output)) {
          outs.each[output].write(first, words);
        }
      });
    });
  }
};

// One launch. The operands have the outputs' dtype.
template <class Work>
void map(const Work& work, const Dims& sizes, Inputs operands, Outputs outs) {
  const auto matrix = as_matrix(sizes, operands, order_of(outs), kDenseLanes<typename Work::Lane>);
  const auto start = [](const auto& kernel) { launch(kernel.packs.thread_count(), kernel); };
  if (!matrix) {
    map_by_nests<false>(work, sizes, operands, outs);
  } else if (matrix->vectors == Vectors::kNone) {
    start(MapMatrix<Work, Vectors::kNone>{work, {outs, sizes}, *matrix});
  } else if (matrix->vectors == Vectors::kRows) {
    start(MapMatrix<Work, Vectors::kRows>{work, {outs, sizes}, *matrix});
  } else {
    start(MapMatrix<Work, Vectors::kRowsAndColumns>{work, {outs, sizes}, *matrix});
  }
}

}  // namespace evox_ops::cuda
