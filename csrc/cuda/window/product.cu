// Window products on jets, and their gradients. Each line is cut into chunks of outputs that span
// a window, so only neighbouring chunks share elements. The gradient adds to its elements with no
// atomics: the even chunks run first, and then the odd ones.

#include "core/window/product.h"

#include "core/window/geometry.h"
#include "cuda/base/indexing.h"
#include "cuda/window/product.h"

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

}  // namespace

void window_product(const ProductCall& call) {
  if (call.dtype == DType::kFloat32) {
    run_chunks<float>(call);
  } else {
    run_chunks<double>(call);
  }
}

}  // namespace evox_ops::cuda
