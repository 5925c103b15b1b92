// A thread takes a block of core/rolling/spread_gradient.h. Each element lies in two neighbouring
// blocks, so a launch takes every other one, and the second adds to what the first has left.

#include "core/pair/gradient.h"
#include "cuda/base/indexing.h"
#include "cuda/window/derivatives.h"

namespace evox_ops::cuda {
namespace {

// A longer window would leave few threads.
constexpr int64_t kMaxWindow = 4096;
static_assert(kMaxWindow <= kMostCancellation<float>);

// The host cannot look for infinite gradients first. Of the windows that have one of the same sign,
// only those with the lowest and the highest mean can decide what an element gets.
struct AnySlopes : Slopes<double> {
  double low[2] = {kHighest<double>, kHighest<double>};
  double high[2] = {kLowest<double>, kLowest<double>};

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): pass_back knows the exact type.
  EVOX_INLINE void add(double slope, double mean) {
    EVOX_UNROLL
    for (int sign = 0; sign < 2; ++sign) {
      if (slope == infinity(sign)) {
        low[sign] = smaller(low[sign], mean);
        high[sign] = larger(high[sign], mean);
        return;
      }
    }
    Slopes::add(slope, mean);
  }
  EVOX_INLINE double at(double distance) const {
    double result = Slopes::at(distance);
    EVOX_UNROLL
    for (int sign = 0; sign < 2; ++sign) {
      if (low[sign] <= high[sign]) {
        result +=
            infinity(sign) * (distance - low[sign]) + infinity(sign) * (distance - high[sign]);
      }
    }
    return result;
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  static EVOX_INLINE double infinity(int sign) {
    return sign == 0 ? kHighest<double> : kLowest<double>;
  }
};

template <int kOperands>
struct PassBack {
  SpreadGradientCall call;
  Divisor inner;
  Divisor stride;
  Divisor blocks_per_line;
  int64_t first_block;
  int64_t first_thread;
  int64_t threads;
  Twin<double>* saved;
  float* partial;  // for each element, those of its operands
  bool is_last;

  // A place counts from the start of window 0.
  struct Block {
    const PassBack* kernel;
    int64_t thread;
    int64_t line;
    int64_t column;
    int64_t start;

    EVOX_INLINE double head(int64_t row, int operand = 0) const {
      return element(start + row, operand);
    }
    EVOX_INLINE double tail(int64_t row, int operand = 0) const {
      return element(start + axis().window + row, operand);
    }
    EVOX_INLINE double grad(int64_t row) const {
      const auto [output, rest] = kernel->stride.divide(larger<int64_t>(start + row, 0));
      return start + row >= 0 && rest == 0 && output < axis().out_size
                 ? get<double>(kernel->call.grad.data, kernel->call.grad.dtype,
                               offset(axis().out_size, output))
                 : 0;
    }
    EVOX_INLINE Twin<double>& saved(int64_t row, int twin = 0) const {
      return kernel->saved[(row * twins_for(kOperands) + twin) * kernel->threads + thread];
    }
    EVOX_INLINE void to_head(int64_t row, double passed, int operand = 0) const {
      add(start + row, passed, operand);
    }
    EVOX_INLINE void to_tail(int64_t row, double passed, int operand = 0) const {
      add(start + axis().window + row, passed, operand);
    }

    EVOX_INLINE const WindowAxis& axis() const {
      return kernel->call.pass.axis;
    }
    EVOX_INLINE int64_t offset(int64_t size, int64_t row) const {
      return (line * size + row) * kernel->inner.value() + column;
    }
    EVOX_INLINE bool is_real(int64_t place) const {
      return place >= axis().low && place - axis().low < axis().size;
    }
    EVOX_INLINE double element(int64_t place, int operand) const {
      const auto [data, dtype] = kernel->call.inputs[operand];
      return is_real(place) ? get<double>(data, dtype, offset(axis().size, place - axis().low))
                            : kNan<double>;
    }
    EVOX_INLINE void add(int64_t place, double passed, int operand) const {
      const auto [data, dtype] = kernel->call.outs[operand];
      if (!is_real(place) || data == nullptr) {
        return;
      }
      const int64_t at = offset(axis().size, place - axis().low);
      float& earlier = kernel->partial[at * kOperands + operand];
      if (kernel->is_last) {
        put(data, dtype, at, static_cast<float>(earlier + passed));
      } else {
        earlier = static_cast<float>(passed);
      }
    }
  };

  EVOX_INLINE void operator()(int64_t thread) const {
    const auto [rest, column] = inner.divide(first_thread + thread);
    const auto [line, number] = blocks_per_line.divide(rest);
    const int64_t window = call.pass.axis.window;
    const Block block{this, thread, line, column, (first_block + 2 * number) * window};
    if constexpr (kOperands == 1) {
      pass_back<double, float, AnySlopes>(block, window, SpreadRule<double>(call.rolling));
    } else {
      pass_back_pairs<double, float>(block, window, call.pair_rule());
    }
  }
};

// Blocks that save more take turns, so that the scratch stays the same.
template <int kOperands>
void pass_back_blocks(const SpreadGradientCall& call) {
  constexpr int kTwins = twins_for(kOperands);
  const auto& [outer, axis, inner] = call.pass;
  const int64_t first = floor_div(axis.low, axis.window) - 1;
  const int64_t blocks = floor_div(axis.low + axis.size - 1, axis.window) + 1 - first;
  const int64_t at_once = ceil_div(outer * ceil_div(blocks, 2) * inner, kTwins);
  const Scratch<Twin<double>> saved(at_once * kTwins * axis.window);
  const Scratch<float> partial(outer * axis.size * inner * kOperands);
  for (const int64_t parity : {0, 1}) {
    const int64_t per_line = ceil_div(blocks - parity, 2);
    for (int64_t done = 0; done < outer * per_line * inner; done += at_once) {
      const int64_t threads = smaller(at_once, outer * per_line * inner - done);
      launch(threads, PassBack<kOperands>{call, Divisor(inner), Divisor(axis.stride),
                                          Divisor(per_line), first + parity, done, threads,
                                          saved.data(), partial.data(), parity == 1});
    }
  }
}

}  // namespace

bool spread_gradient(const SpreadGradientCall& call) {
  const WindowAxis& axis = call.pass.axis;
  // The host cannot wait to learn whether the squares of float64 stayed in range.
  if (call.has_input_of(DType::kFloat64) || axis.window > smaller(kMaxWindow, 2 * axis.size)) {
    return false;
  }
  call.operands() == 1 ? pass_back_blocks<1>(call) : pass_back_blocks<2>(call);
  return true;
}

}  // namespace evox_ops::cuda
