// crowding_distance. One sort orders every objective of every set, and a thread takes one term.

#include <array>

#include "cuda/pareto/point_sets.h"

namespace evox_ops::cuda {
namespace {

// A line holds one objective's rows in one set: those that the mask drops, then the rest by cost.
struct SortedLines {
  const int64_t* order;
  Divisor length;
  Divisor objectives;
};

struct LineSummary {
  int64_t dropped;
  FiniteRange range;
};

struct SummariseLines {
  Costs costs;
  SortedLines lines;
  LineSummary* summaries;
  Operands<1> mask;

  EVOX_INLINE void operator()(int64_t line) const {
    const int64_t length = lines.length.value();
    const Divisor::Result source = lines.objectives.divide(line);
    const int64_t* rows = lines.order + line * length;
    const int64_t dropped = first_failure(length, [&](int64_t place) {
      return mask.read<uint8_t>(0, source.quotient * length + rows[place])[0] == 0;
    });
    summaries[line] = {dropped, visit_stored(costs.dtype(), [&]<class T>() {
                         return finite_range(length - dropped, [&](int64_t place) {
                           return costs.at<T>(source.quotient, rows[dropped + place],
                                              source.remainder);
                         });
                       })};
  }
};

struct FindCrowdingTerms {
  Costs costs;
  SortedLines lines;
  const LineSummary* summaries;
  double* terms;

  EVOX_INLINE void operator()(int64_t position) const {
    const auto [line, place] = lines.length.divide(position);
    const Divisor::Result source = lines.objectives.divide(line);
    const int64_t skipped = summaries[line].dropped;
    const int64_t* kept = lines.order + (position - place) + skipped;
    const int64_t place_among_kept = place - skipped;
    if (place_among_kept >= 0) {
      terms[position - place + kept[place_among_kept]] =
          visit_stored(costs.dtype(), [&]<class T>() {
            return crowding_term(place_among_kept, lines.length.value() - skipped,
                                 summaries[line].range, [&](int64_t other) {
                                   return costs.at<T>(source.quotient, kept[other],
                                                      source.remainder);
                                 });
          });
    }
  }
};

struct SumCrowdingTerms {
  const double* terms;
  Divisor set_size;
  int64_t objectives;
  std::byte* out;
  DType dtype;
  Operands<1> mask;

  EVOX_INLINE void operator()(int64_t point) const {
    const auto [set, row] = set_size.divide(point);
    const bool is_kept = mask.read<uint8_t>(0, point)[0] != 0;
    double distance = is_kept ? 0 : kLowest<double>;
    for (int64_t objective = 0; is_kept && objective < objectives; ++objective) {
      distance += terms[(set * objectives + objective) * set_size.value() + row];
    }
    put(out, dtype, point, distance);
  }
};

}  // namespace

void crowding_distance(const ParetoCall& call, const Input& mask) {
  const Dims sizes{call.sets, call.objectives, call.points};
  const int64_t count = element_count(sizes);
  Operands<1> is_kept;
  is_kept.add(mask, {call.sets, call.points}, {call.points, 1});
  const Scratch<double> terms(count);
  if (count > 0) {
    const Dims& strides = call.costs.strides;
    const Input mask_key{
        mask.data, mask.dtype, {mask.strides[0], 0, mask.strides[1]}, mask.constant};
    const Input cost_key{call.costs.data, call.costs.dtype, {strides[0], strides[2], strides[1]}};
    const Scratch<int64_t> order(count);
    SortKernels::EVOX_CUDA_TABLE.lexsort(sizes, 2, std::array{mask_key, cost_key},
                                         as_order(order, sizes));

    const SortedLines lines{order.data(), Divisor(call.points), Divisor(call.objectives)};
    const Costs costs(call.costs);
    const Scratch<LineSummary> summaries(call.sets * call.objectives);
    launch(call.sets * call.objectives, SummariseLines{costs, lines, summaries.data(), is_kept});
    launch(count, FindCrowdingTerms{costs, lines, summaries.data(), terms.data()});
  }
  launch(call.sets * call.points,
         SumCrowdingTerms{terms.data(), Divisor(call.points), call.objectives, call.out.data,
                          call.out.dtype, is_kept});
}

}  // namespace evox_ops::cuda
