// Plans reduce_window and rolling: one dim after another, or two at once if their windows are
// small.

#include <optional>
#include <utility>

#include "core/window/kernels.h"
#include "cuda/window/derivatives.h"
#include "cuda/window/order.h"
#include "cuda/window/strips.h"

namespace evox_ops::cuda {
namespace {

// Two dims at once save a trip through memory, which is worth this many reads of each element.
constexpr int64_t kMaxJointReads = 25;

DirectShape one_dim(int64_t outer, const WindowSpans& spans, int64_t inner) {
  return {outer, WindowSpans({1, 1}), 1, spans, inner};
}

// The shape of one pass and the next together, if that is the faster way.
std::optional<DirectShape> two_dims(const WindowPass& first, const WindowPass& second) {
  const WindowSpans firsts(first.axis);
  const WindowSpans seconds(second.axis);
  const int64_t elements =
      larger(first.outer * first.axis.size * first.inner, second.output_count());
  if (larger(firsts.reach(), seconds.reach()) > kMaxDirectReach ||
      second.output_count() * firsts.reach() * seconds.reach() > kMaxJointReads * elements) {
    return std::nullopt;
  }
  if (const int64_t row = second.axis.size * second.inner; row <= first.inner) {
    return DirectShape{first.outer, firsts, first.inner / row, seconds, second.inner};
  }
  const int64_t row = first.axis.out_size * first.inner;
  return DirectShape{second.outer, seconds, second.inner / row, firsts, first.inner};
}

// The states between two passes.
class States {
 public:
  States() = default;
  States(const WindowReducer& reducer, int64_t count) : memory_(count * reducer.state_bytes()) {}

  std::byte* data() const {
    return memory_.data();
  }
  PassOperands written_by(PassOperands operands) const {
    operands.target = {data()};
    return operands;
  }
  PassOperands read_by(PassOperands operands) const {
    operands.source.states = data();
    return operands;
  }

 private:
  Scratch<std::byte> memory_;
};

void fold_dim(const PassOperands& operands, const WindowPass& pass);

// Fills in `runs`, which lives as long as the result.
States find_runs(const PassOperands& operands, const WindowPass& over, Runs& runs) {
  const WindowPass pass{over.outer, runs.axis(), over.inner};
  States states(operands.reducer, pass.output_count());
  fold_dim(states.written_by(operands), pass);
  runs.states = states.data();
  return states;
}

// Among holes, a window that is clear of both ends has `reach` elements or one fewer.
void fold_among_holes(const PassOperands& operands, const WindowPass& pass) {
  const WindowSpans spans(pass.axis);
  Runs runs{nullptr, pass.axis.size, spans.step(), spans.reach() - 1};
  const States states = find_runs(operands, pass, runs);
  fold_directly(operands, one_dim(pass.outer, spans, pass.inner), runs);
}

void fold_wide(const PassOperands& operands, const WindowPass& pass) {
  if (fold_in_raw_strips(operands, pass)) {
    return;
  }
  const Strips strips(pass, rows_per_thread(operands.reducer.state_bytes()));
  Runs gaps;
  States gap_states;
  if (strips.run_length() > 0) {
    const auto chunks = WindowSpans::chunks(pass.axis.size, pass.axis.window_dilation, kChunkRows);
    const States totals(operands.reducer, pass.outer * chunks.axis().out_size * pass.inner);
    fold_directly(totals.written_by(operands), one_dim(pass.outer, chunks, pass.inner));
    gaps = {nullptr, chunks.axis().out_size, chunks.step(), strips.run_length()};
    gap_states = find_runs(totals.read_by(operands), pass, gaps);
  }
  fold_in_strips(operands, strips, gaps);
}

void fold_dim(const PassOperands& operands, const WindowPass& pass) {
  const WindowSpans spans(pass.axis);
  const WindowTarget& target = operands.target;
  if (spans.reach() <= kMaxDirectReach) {
    fold_directly(operands, one_dim(pass.outer, spans, pass.inner));
  } else if (pass.axis.base_dilation != 1) {
    fold_among_holes(operands, pass);
  } else if (target.states != nullptr ||
             target.outputs_per_init.value() % (pass.axis.out_size * pass.inner) == 0) {
    fold_wide(operands, pass);
  } else {
    // The init values change along a line, so they get a pass of their own.
    const States states(operands.reducer, pass.output_count());
    fold_wide(states.written_by(operands), pass);
    fold_dim(states.read_by(operands), {1, {pass.output_count(), pass.output_count()}, 1});
  }
}

void fold_dims(const PassOperands& whole, const WindowPasses& passes) {
  States source;
  for (const auto* pass = passes.begin(); pass != passes.end(); ++pass) {
    const auto joint = pass + 1 != passes.end() ? two_dims(pass[0], pass[1]) : std::nullopt;
    pass += joint ? 1 : 0;
    const bool is_last = pass + 1 == passes.end();
    States target = is_last ? States() : States(whole.reducer, pass->output_count());
    const PassOperands operands = source.read_by(is_last ? whole : target.written_by(whole));
    joint ? fold_directly(operands, *joint) : fold_dim(operands, *pass);
    source = std::move(target);
  }
}

void reduce_window(const WindowCall& call) {
  fold_dims(
      {{call.accumulator(), std::nullopt, call.computation, call.result},
       {nullptr, call.input.data, call.weights.data, call.input.dtype, {}},
       {nullptr, call.result, call.out.data != nullptr ? call.out.dtype : call.init.dtype,
        call.init.data, call.init.constant, Divisor(call.form.output_count() / call.init_count),
        call.out.data, reinterpret_cast<int64_t*>(call.picks.data)}},
      call.form.passes());
}

// The host cannot wait to learn whether float32 was wide enough for a mean or a variance, so only a
// kernel that can redo its own windows tries it (moments.h). Integers are read as no narrower type
// than these.
DType accumulator_of(const RollingCall& call) {
  const StatisticTraits traits = traits_of(call.rolling.statistic);
  if (!is_floating(call.input.dtype)) {
    return traits.is_indexed ? DType::kInt64 : DType::kFloat64;
  }
  return traits.domain == Domain::kReal ? DType::kFloat64 : call.accumulator();
}

RangeFaults rolling(const RollingCall& call) {
  // A thread would be slow to read a longer one by itself.
  if (call.has_quantiles_of_slices(/*length=*/256)) {
    SortKernels::EVOX_CUDA_TABLE.quantile(quantiles_of_slices(call));
    return {};
  }
  if (traits_of(call.rolling.statistic).is_order) {
    order_statistic(call);
    return {};
  }
  if (const auto reduction = call.reduction_of_slices(); reduction && !is_indexed(*reduction)) {
    ReduceKernels::EVOX_CUDA_TABLE.reduce(reduce_slices(call, *reduction, call.rolling.correction));
    return {};
  }
  const DType accumulator = accumulator_of(call);
  fold_dims({{accumulator, call.folded_statistic(accumulator)},
             {nullptr, call.input.data, nullptr, call.input.dtype, call.rolling},
             {.states = nullptr,
              .dtype = call.out.dtype,
              .outputs_per_init = Divisor(call.form.output_count()),
              .out = call.out.data,
              .picks = reinterpret_cast<int64_t*>(call.picks.data),
              .rolling = call.rolling}},
            call.form.passes());
  // The host cannot wait to learn whether they happened.
  return {.overflow = true, .underflow = true};
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::WindowKernels evox_ops::WindowKernels::EVOX_CUDA_TABLE{cuda::reduce_window,
                                                                       cuda::window_product};
const evox_ops::RollingKernels evox_ops::RollingKernels::EVOX_CUDA_TABLE{cuda::rolling,
                                                                         cuda::spread_gradient};
