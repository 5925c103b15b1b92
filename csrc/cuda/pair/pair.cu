// rolling_pair. A thread takes a window, and folds it from its elements. A long one it puts
// together from a tree of totals, which takes a launch for each level.

#include "core/pair/kernels.h"
#include "core/pair/tree.h"
#include "core/window/geometry.h"
#include "cuda/base/indexing.h"
#include "cuda/base/operands.h"

namespace evox_ops::cuda {
namespace {

// A tree then takes 8 to 10 bytes for each pair.
constexpr int64_t kLeaf = 16;
// Up to here, a tree would save fewer loads than it costs.
constexpr int64_t kMaxDirectWindow = 64;

// A row of one line, in [outer, rows, inner].
struct Place {
  int64_t outer;
  int64_t row;
  int64_t inner;
};

struct Operand {
  const std::byte* data;
  DType dtype;
  Place strides;

  explicit Operand(const Input& input)
      : data(input.data),
        dtype(input.dtype),
        strides{input.strides[0], input.strides[1], input.strides[2]} {}

  template <bool kIsFloat32>
  EVOX_INLINE double at(const Place& line, int64_t row) const {
    const int64_t offset =
        line.outer * strides.outer + row * strides.row + line.inner * strides.inner;
    return kIsFloat32 ? reinterpret_cast<const float*>(data)[offset]
                      : get<double>(data, dtype, offset);
  }
};

// Choosing by dtype at each load would cost more than the arithmetic, so float32 has its own
// kernels.
template <class Scale, bool kIsFloat32>
struct PairLines {
  using State = Moments<double, Scale>;

  Operand x;
  Operand y;
  Divisor inner;
  State* nodes = nullptr;  // [outer, nodes_per_line, inner]
  int64_t nodes_per_line = 0;

  EVOX_INLINE Place place_of(int64_t thread, const Divisor& rows) const {
    const auto [rest, column] = inner.divide(thread);
    const auto [outer, row] = rows.divide(rest);
    return {outer, row, column};
  }
  EVOX_INLINE State& node(const Place& line, int64_t number) const {
    return nodes[(line.outer * nodes_per_line + number) * inner.value() + line.inner];
  }
  EVOX_INLINE void absorb(State& state, const Place& line, int64_t begin, int64_t end) const {
    EVOX_NO_UNROLL
    for (int64_t row = begin; row < end; ++row) {
      state.absorb({x.at<kIsFloat32>(line, row), y.at<kIsFloat32>(line, row)});
    }
  }
};

template <class Lines>
struct FoldLeaves {
  Lines lines;
  Divisor count;

  int64_t rounds() const {
    return kLeaf;
  }
  EVOX_INLINE void operator()(int64_t thread) const {
    const Place leaf = lines.place_of(thread, count);
    typename Lines::State state;
    lines.absorb(state, leaf, leaf.row * kLeaf, (leaf.row + 1) * kLeaf);
    lines.node(leaf, leaf.row) = state;
  }
};

template <class Lines>
struct MergeLevel {
  Lines lines;
  Divisor count;
  TreeLevel below;

  EVOX_INLINE void operator()(int64_t thread) const {
    const Place node = lines.place_of(thread, count);
    const int64_t child = below.first + 2 * node.row;
    lines.node(node, below.above().first + node.row) =
        lines.node(node, child).merged(lines.node(node, child + 1));
  }
};

template <class Lines, bool kHasTree>
struct FoldWindows {
  Lines lines;
  Divisor count;
  WindowLine windows;
  TotalsTree<kLeaf> tree;
  PairRule rule;
  std::byte* out;
  DType dtype;

  int64_t rounds() const {
    return kHasTree ? larger<int64_t>(kLeaf, std::bit_width<uint64_t>(windows.reach() / kLeaf))
                    : windows.reach();
  }
  EVOX_INLINE void operator()(int64_t thread) const {
    const Place output = lines.place_of(thread, count);
    typename Lines::State state;
    const auto absorb = [&](int64_t begin, int64_t end) {
      lines.absorb(state, output, begin, end);
    };
    if constexpr (kHasTree) {
      const auto merge = [&](int64_t number) { state = state.merged(lines.node(output, number)); };
      tree.cover(windows.begin(output.row), windows.end(output.row), merge, absorb);
    } else {
      absorb(windows.begin(output.row), windows.end(output.row));
    }
    put(out, dtype, thread, rule.finish(state.sums));
  }
};

template <class Lines>
void fold_with(const PairCall& call) {
  const WindowPass& pass = call.pass;
  Lines lines{Operand(call.x), Operand(call.y), Divisor(pass.inner)};
  const TotalsTree<kLeaf> tree(pass.axis);
  const WindowLine windows = pass.axis.line(0);
  const auto fold_windows = [&]<bool kHasTree>(std::bool_constant<kHasTree>) {
    launch(pass.output_count(),
           FoldWindows<Lines, kHasTree>{lines, Divisor(pass.axis.out_size), windows, tree,
                                        call.rule, call.out.data, call.out.dtype});
  };
  if (windows.reach() <= kMaxDirectWindow) {
    fold_windows(std::false_type{});
    return;
  }
  const int64_t line_count = pass.outer * pass.inner;
  const Scratch<typename Lines::State> nodes(line_count * tree.most_nodes());
  lines.nodes = nodes.data();
  lines.nodes_per_line = tree.most_nodes();
  launch(line_count * tree.leaves().count, FoldLeaves<Lines>{lines, Divisor(tree.leaves().count)});
  tree.for_each_level([&](TreeLevel level, TreeLevel below) {
    launch(line_count * level.count, MergeLevel<Lines>{lines, Divisor(level.count), below});
  });
  fold_windows(std::true_type{});
}

// The host cannot wait to learn whether the products of float64 stayed in range.
void fold_pairs(const PairCall& call) {
  if (call.may_leave_range()) {
    fold_with<PairLines<Scaled<double>, false>>(call);
  } else if (call.x.dtype == DType::kFloat32 && call.y.dtype == DType::kFloat32) {
    fold_with<PairLines<Unscaled<double>, true>>(call);
  } else {
    fold_with<PairLines<Unscaled<double>, false>>(call);
  }
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::PairKernels evox_ops::PairKernels::EVOX_CUDA_TABLE{cuda::fold_pairs};
