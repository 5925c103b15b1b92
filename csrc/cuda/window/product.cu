// Window products on jets, and their gradients.
//
// In general a line is cut into chunks of outputs that span a window, so only neighbouring chunks
// share elements. The gradient adds to its elements with no atomics: the even chunks run first, and
// then the odd ones.
//
// A window that is the whole line would leave that one thread. It takes a parallel scan instead
// (Blelloch, 1990): products of parts on the way up, and their gradients on the way down.

#include "core/window/product.h"

#include "core/window/geometry.h"
#include "cuda/base/indexing.h"
#include "cuda/block/scan.h"
#include "cuda/window/derivatives.h"

namespace evox_ops::cuda {
namespace {

// A worker has scratch of its own, and takes every `worker_count`th task.
template <class T>
struct MultiplyChunks {
  ProductCall call;
  int64_t chunk_length;
  int64_t first_chunk;
  int64_t chunk_step;
  // Tasks have the shape [outer, chunks, lines, inner].
  int64_t task_count;
  Divisor chunks;
  Divisor lines;
  Divisor inner;
  int64_t worker_count;
  T* scratch;

  EVOX_INLINE void operator()(int64_t worker) const {
    const JetAlgebra<T> algebra{call.jet_length};
    const Jets<T> jets{scratch + worker, worker_count, call.jet_length * worker_count};
    for (int64_t task = worker; task < task_count; task += worker_count) {
      const auto [line_task, column] = inner.divide(task);
      const auto [chunk_task, first_output] = lines.divide(line_task);
      const auto [outer, chunk] = chunks.divide(chunk_task);
      const int64_t first = (first_chunk + chunk * chunk_step) * chunk_length;
      WindowLine line = call.axis.line(first_output);
      line.output_count = smaller(line.output_count, first + chunk_length);
      run_product_line(algebra, call, line, first, outer, column, jets, jets[2]);
    }
  }
};

template <class T>
void run_chunks(const ProductCall& call) {
  const WindowAxis& axis = call.axis;
  // Lines differ only in their offset and their lengths, and the first has the most outputs.
  WindowLine line = axis.line(0);
  line.element_count = ceil_div(axis.size, line.element_step);
  const int64_t chunk_length = smaller(ceil_div(line.window, line.stride), line.output_count);
  const int64_t chunk_count = ceil_div(line.output_count, chunk_length);
  const bool is_gradient = call.out_grad != nullptr;
  const int64_t rounds = is_gradient ? smaller<int64_t>(chunk_count, 2) : 1;
  const int64_t jets_per_worker = 2 + (is_gradient ? line.reach() : 0);
  // This keeps the scratch to the size of the input and the output.
  const int64_t max_workers =
      ceil_div(call.outer * (axis.size + axis.out_size) * call.inner, jets_per_worker);

  for (int64_t round = 0; round < rounds; ++round) {
    const int64_t chunks = ceil_div(chunk_count - round, rounds);
    const int64_t tasks = call.outer * chunks * axis.line_count() * call.inner;
    const int64_t workers = smaller(tasks, max_workers);
    const Scratch<T> scratch(workers * jets_per_worker * call.jet_length);
    launch(workers, MultiplyChunks<T>{call, chunk_length, round, rounds, tasks, Divisor(chunks),
                                      Divisor(axis.line_count()), Divisor(call.inner), workers,
                                      scratch.data()});
  }
}

constexpr int kFactorsPerThread = 8;

// For plain numbers, and windows that cut a line into parts. A team takes a part.
template <class T>
struct MultiplyParts {
  using Shared = TeamSpace<T>;
  static constexpr int kThreads = kBlockSize;

  ProductCall call;
  Teams teams;
  Divisor inner{call.inner};
  Divisor parts{call.axis.out_size};

  int64_t rounds() const {
    return 1;
  }

  EVOX_INLINE void operator()(Block block, Shared& shared) const {
    const int64_t output = block.index * teams.count() + teams.team(block);
    const auto [line, column] = inner.divide(output);
    const auto [outer, part] = parts.divide(line);
    const int64_t first =
        part * call.axis.stride + teams.member(block) * int64_t{kFactorsPerThread};
    const int64_t count = outer < call.outer ? call.axis.size - first : 0;
    const int64_t offset = (outer * call.axis.size + first) * call.inner + column;
    const auto* x = reinterpret_cast<const T*>(call.x);
    auto* out = reinterpret_cast<T*>(call.out);

    Pack<T, kFactorsPerThread> factors;
    Pack<T, kFactorsPerThread> before;
    T product = 1;
    EVOX_UNROLL
    for (int lane = 0; lane < kFactorsPerThread; ++lane) {
      factors[lane] = lane < count ? x[offset + lane * call.inner] : 1;
      before[lane] = product;
      product *= factors[lane];
    }
    const OthersAndAll<T> products =
        scan_both_ways(block, teams, product, T{1}, [](T a, T b) { return a * b; }, shared);
    if (count <= 0) {
      return;
    }
    if (call.out_grad == nullptr) {
      if (teams.member(block) == 0) {
        out[output] = products.all;
      }
      return;
    }
    const T grad = reinterpret_cast<const T*>(call.out_grad)[output];
    T after = grad * products.others;
    EVOX_UNROLL
    for (int lane = kFactorsPerThread - 1; lane >= 0; --lane) {
      if (lane < count) {
        out[offset + lane * call.inner] = grad == 0 ? 0 : before[lane] * after;
      }
      after *= factors[lane];
    }
  }
};

template <class T>
struct FillWithZeros {
  T* data;

  EVOX_INLINE void operator()(int64_t index) const {
    data[index] = 0;
  }
};

template <class T>
void multiply_whole_lines(const ProductCall& call) {
  const bool is_plain = call.jet_length == 1;
  const int column_bits = smaller(bits_to_number(call.inner), kWarpBits);
  const Teams teams(smaller(bits_to_number(ceil_div(call.axis.size, kFactorsPerThread)),
                            kBlockBits - column_bits),
                    column_bits > 0);
  const int64_t length = int64_t{kFactorsPerThread} * (is_plain ? teams.size() : 1);
  const int64_t part_count = ceil_div(call.axis.size, length);
  const int64_t count = call.jet_length * call.outer * part_count * call.inner;
  const auto run_parts = [&](const std::byte* out_grad, std::byte* out) {
    ProductCall parts = call;
    parts.axis = {call.axis.size, part_count, length, length};
    parts.out_grad = out_grad;
    parts.out = out;
    is_plain ? launch_blocks(ceil_div(count, teams.count()), MultiplyParts<T>{parts, teams})
             : run_chunks<T>(parts);
  };
  if (part_count == 1) {
    run_parts(call.out_grad, call.out);
    return;
  }

  const Scratch<std::byte> products(count * int64_t{sizeof(T)});
  run_parts(nullptr, products.data());
  ProductCall above = call;
  above.axis = {part_count, 1, part_count};
  above.x = products.data();
  if (call.out_grad == nullptr) {
    multiply_whole_lines<T>(above);
    return;
  }
  const Scratch<std::byte> gradients(count * int64_t{sizeof(T)});
  above.out = gradients.data();
  if (!is_plain) {
    launch(count, FillWithZeros<T>{reinterpret_cast<T*>(above.out)});
  }
  multiply_whole_lines<T>(above);
  run_parts(above.out, call.out);
}

template <class T>
void multiply_windows(const ProductCall& call) {
  const WindowAxis& axis = call.axis;
  const bool is_whole_line = axis.out_size == 1 && axis.window == axis.size && axis.low == 0 &&
                             axis.base_dilation == 1 && axis.window_dilation == 1;
  is_whole_line ? multiply_whole_lines<T>(call) : run_chunks<T>(call);
}

}  // namespace

void window_product(const ProductCall& call) {
  call.dtype == DType::kFloat32 ? multiply_windows<float>(call) : multiply_windows<double>(call);
}

}  // namespace evox_ops::cuda
