// Runs every CPU kernel on seeded inputs, with no torch, so that two processors can be compared:
//   kernels write | kernels-of-the-other compare

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <list>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "core/elementwise/kernels.h"
#include "core/ewm/kernels.h"
#include "core/pair/kernels.h"
#include "core/pareto/kernels.h"
#include "core/random/kernels.h"
#include "core/reduce/kernels.h"
#include "core/rolling/kernels.h"
#include "core/search/kernels.h"
#include "core/sort/kernels.h"
#include "core/window/kernels.h"
#include "cpu/base/isa.h"
#include "cpu/base/runtime.h"

namespace evox_ops::cpu {

void run_in_parallel(int64_t count,
                     int64_t /*grain*/,
                     const std::function<void(int64_t, int64_t)>& body) {
  if (count > 0) {
    body(0, count);
  }
}

int64_t thread_count() {
  return 1;
}

Scratch::Scratch(int64_t bytes)
    : owner_(std::aligned_alloc(64, (bytes / 64 + 1) * 64), std::free),
      data_(owner_.get()),
      bytes_(bytes) {}

Isa active_isa() {
  return Isa::kBaseline;
}

namespace {

template <class Enum>
std::vector<Enum> up_to(Enum last) {
  std::vector<Enum> all;
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    all.push_back(static_cast<Enum>(i));
  }
  return all;
}

// kTies are a few small numbers, and kSpread many. kSpecial adds NaN, infinities and wide integers.
enum class Values : uint8_t { kTies, kSpread, kSpecial };

template <class T>
T to_element(uint64_t bits, Values values) {
  const int64_t number = static_cast<int64_t>(bits % (values == Values::kTies ? 5 : 251)) - 2;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(values == Values::kSpecial ? bits : number);
  } else {
    const std::array specials{kNan<float>, kHighest<float>, kLowest<float>, -0.0F, 0x1p-130F};
    const size_t rare = (bits >> 32U) % 200;
    const bool is_special = values == Values::kSpecial && rare < specials.size();
    return convert<T>(is_special ? specials.at(rare) : static_cast<float>(number) / 96);
  }
}

// Two units in the last place of a 16-bit result, or what a few hundred roundings can add up to.
double tolerance_of(DType dtype) {
  const std::map<DType, double> tolerances{
      {DType::kFloat16, 0x1p-9}, {DType::kBFloat16, 0x1p-6}, {DType::kFloat32, 1e-5}};
  return tolerances.contains(dtype) ? tolerances.at(dtype) : 1e-13;
}

// The sign of a NaN is the processor's choice.
template <class T>
bool agree(T ours, T theirs, double tolerance) {
  if constexpr (std::is_integral_v<T>) {
    return ours == theirs;
  } else {
    const auto a = convert<double>(ours);
    const auto b = convert<double>(theirs);
    if (!std::isfinite(a) || !std::isfinite(b)) {
      return a == b || (std::isnan(a) && std::isnan(b));
    }
    return std::abs(a - b) <= tolerance * std::max(std::abs(b), 1.0);
  }
}

class Kernels {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): both sides need the same inputs
  explicit Kernels(bool compares) : compares_(compares) {}

  // Returns how many results differ.
  int run() {
    // Narrow columns, short and long lines, and sizes that no vector divides.
    for (const Dims& sizes : {Dims{2, 301, 3}, Dims{3, 19, 2}, Dims{2, 37, 45}, Dims{1, 3, 5003}}) {
      for (const DType dtype : up_to(DType::kFloat64)) {
        for (const Values values : up_to(Values::kSpecial)) {
          sizes_ = sizes;
          dtype_ = dtype;
          values_ = values;
          elementwise();
          reduce();
          sort();
          random();
          window();
          rolling();
          pair();
          ewm();
          pareto();
          search();
          memory_.clear();
        }
      }
    }
    for (const auto& [kernel, count] : compared_) {
      std::cout << kernel << ": " << count << " results compared\n";
    }
    return differing_;
  }

 private:
  Output output(DType dtype, const Dims& sizes) {
    memory_.emplace_back(element_count(sizes) * size_of(dtype));
    return {memory_.back().data(), dtype, row_major_strides(sizes)};
  }

  Input input(DType dtype, const Dims& sizes) {
    const Output fresh = output(dtype, sizes);
    visit_dtype(dtype, [&]<class T>() {
      std::generate_n(reinterpret_cast<T*>(fresh.data), element_count(sizes), [&] {
        return dtype == DType::kBool ? convert<T>(engine_() & 1U)
                                     : to_element<T>(engine_(), values_);
      });
    });
    return {fresh.data, dtype, fresh.strides};
  }

  Input input() {
    return input(dtype_, sizes_);
  }

  // One row, broadcast.
  Input row(DType dtype) {
    return {input(dtype, {sizes_[2]}).data, dtype, {0, 0, 1}};
  }

  void check(const std::string& kernel, const Output& out, const Dims& sizes, bool is_exact) {
    const int64_t count = element_count(sizes);
    const int64_t bytes = count * size_of(out.dtype);
    if (!compares_) {
      std::cout.write(reinterpret_cast<const char*>(out.data), bytes);
      return;
    }
    std::byte* theirs = output(out.dtype, sizes).data;
    std::cin.read(reinterpret_cast<char*>(theirs), bytes);
    const double tolerance = is_exact ? 0 : tolerance_of(out.dtype);
    const bool agrees = visit_dtype(out.dtype, [&]<class T>() {
      const auto* ours = reinterpret_cast<const T*>(out.data);
      return std::equal(ours, ours + count, reinterpret_cast<const T*>(theirs),
                        [&](T a, T b) { return agree(a, b, tolerance); });
    });
    ++compared_[kernel];
    if (!agrees || !std::cin) {
      ++differing_;
      std::cout << kernel << " differs in result " << compared_[kernel] << ", on DType "
                << static_cast<int>(dtype_) << '\n';
    }
  }

  void elementwise() {
    const Output out = output(dtype_, sizes_);
    // Every dtype but bool can take an operand that has to be converted.
    const DType narrower = is_floating(dtype_) ? DType::kInt8 : std::min(dtype_, DType::kUInt8);
    ElementwiseKernels::kCpu.select(Selection::kMaximum, sizes_,
                                    std::array{input(), input(narrower, sizes_)}, out);
    check("select", out, sizes_, true);
    ElementwiseKernels::kCpu.select(Selection::kMinimum, sizes_, std::array{input(), input()}, out);
    check("select", out, sizes_, true);
    ElementwiseKernels::kCpu.select(Selection::kClamp, sizes_,
                                    std::array{input(), row(dtype_), row(dtype_)}, out);
    check("select", out, sizes_, true);
    // The order in which arguments are evaluated differs between processors.
    const Input label = input();
    ElementwiseKernels::kCpu.choose(sizes_, label, std::array{input(), row(dtype_), input()}, out);
    check("choose", out, sizes_, true);
  }

  void reduce() {
    const Input x = input();
    for (const Reduction reduction : all_rows<Reduction>()) {
      const DType promoted =
          traits_of(reduction).domain == Domain::kReal ? DType::kFloat32 : DType::kInt64;
      const DType dtype = is_floating(dtype_) || is_selection(reduction) ? dtype_ : promoted;
      for (const Dims& reduced_dims : {Dims{1}, Dims{2}, Dims{0, 2}, Dims{0, 1, 2}}) {
        ReduceCall call{reduction, sizes_, reduced_dims, x, {}, {}};
        Dims kept;
        for (size_t dim = 0; dim < sizes_.size(); ++dim) {
          kept.push_back(call.is_reduced(dim) ? 1 : sizes_[dim]);
        }
        call.values = output(dtype, kept);
        if (is_indexed(reduction)) {
          call.indices = output(DType::kInt64, kept);
        }
        ReduceKernels::kCpu.reduce(call);
        check("reduce", call.values, kept, is_selection(reduction));
        if (is_indexed(reduction)) {
          check("reduce", call.indices, kept, true);
        }
      }
    }
  }

  void sort() {
    const Output out = output(DType::kInt64, sizes_);
    for (const size_t dim : {1, 2}) {
      SortKernels::kCpu.lexsort(sizes_, dim, std::array{input(), input(DType::kFloat32, sizes_)},
                                out);
      check("lexsort", out, sizes_, true);
      const Output places = output(DType::kFloat32, sizes_);
      SortKernels::kCpu.rank(sizes_, dim, input(), places);
      check("rank", places, sizes_, true);
      Dims kept = sizes_;
      kept[dim] = 1;
      // With quarters as weights, a fused multiplication rounds no differently where signs cancel.
      const Output quantiles = output(DType::kFloat64, kept);
      SortKernels::kCpu.quantile({sizes_, dim, input(), quantiles, {0.25}});
      check("quantile", quantiles, kept, false);
    }
  }

  void random() {
    if (dtype_ == DType::kBool || is_floating(dtype_)) {
      return;
    }
    const int64_t top = INT64_MAX >> (64 - 8 * size_of(dtype_));
    const Input high = row(DType::kInt64);
    auto* highs = reinterpret_cast<int64_t*>(memory_.back().data());
    std::generate_n(highs, sizes_[2], [&] { return static_cast<int64_t>(engine_() & top); });
    const auto constant = [](uint64_t value) {
      return Input{nullptr, DType::kInt64, {0, 0, 0}, {value, 0}};
    };
    const uint64_t seed = engine_();
    const Output out = output(dtype_, sizes_);
    for (const Input& bound : {high, constant(7), constant(top)}) {
      const int64_t count = element_count(sizes_);
      if (RandomKernels::kCpu.randint({sizes_, &seed, count, constant(0), bound, {0, top}, out})) {
        ++differing_;
      }
      check("randint", out, sizes_, true);
    }
  }

  // Completes the axis, with as much padding after the elements as before.
  static WindowAxis along(int64_t size, WindowAxis axis) {
    const int64_t length = (size - 1) * axis.base_dilation + 1 + 2 * axis.low;
    axis.size = size;
    axis.out_size = (length - axis.dilated_window()) / axis.stride + 1;
    return axis;
  }

  void window() {
    // Small, wide, and strided and dilated.
    for (const WindowAxis& axis : {WindowAxis{0, 0, 3, 1, 1}, WindowAxis{0, 0, 41, 1, 20},
                                   WindowAxis{0, 0, 4, 2, 5, 2, 3}}) {
      WindowCall call;
      call.form = {sizes_[0], {along(sizes_[1], axis), along(sizes_[2], axis)}, 1};
      call.input = input();
      call.init = input(dtype_, {1});
      call.init_count = 1;
      for (const Computation computation : all_rows<Computation>()) {
        call.computation = computation;
        fold(call);
      }
      if (dtype_ == DType::kFloat32 || dtype_ == DType::kFloat64) {
        product(call.form.axes[0]);
      }
    }
  }

  void fold(WindowCall call) {
    const bool suits_integers = dtype_ == DType::kBool
                                    ? is_bitwise(call.computation)
                                    : call.computation != Computation::kLogAddExp;
    if (is_floating(dtype_) ? is_bitwise(call.computation) : !suits_integers) {
      return;
    }
    const Dims sizes{sizes_[0], call.form.axes[0].out_size, call.form.axes[1].out_size};
    call.out = output(dtype_, sizes);
    WindowKernels::kCpu.fold(call);
    check("reduce_window", call.out, sizes, is_selection(call.computation));
    if (!is_selection(call.computation) || !is_floating(dtype_)) {
      return;
    }
    const Output values = call.out;
    call.result = WindowResult::kPicks;
    call.out = {};
    call.picks = output(DType::kInt64, sizes);
    WindowKernels::kCpu.fold(call);
    check("reduce_window's picks", call.picks, sizes, true);
    // The maxima serve as shifts, since they are the same on both sides.
    if (call.computation == Computation::kMax) {
      call.computation = Computation::kLogAddExp;
      call.result = WindowResult::kExpSums;
      call.picks = {};
      call.weights = input();
      call.init = {values.data, dtype_, values.strides};
      call.init_count = element_count(sizes);
      call.out = output(dtype_, sizes);
      WindowKernels::kCpu.fold(call);
      check("reduce_window's exp sums", call.out, sizes, false);
    }
  }

  // A window that is folded directly, one that is scanned, and one with gaps.
  void rolling() {
    if (!is_floating(dtype_)) {
      return;
    }
    for (const int64_t window : {3, 41, 701}) {
      RollingCall call;
      call.form = {sizes_[0] * sizes_[1], {along(sizes_[2], {0, 0, window, 1, window / 2})}, 1};
      call.input = input();
      for (const Statistic statistic : all_rows<Statistic>()) {
        const StatisticTraits traits = traits_of(statistic);
        const bool is_integer = traits.is_indexed || statistic == Statistic::kCount;
        const Output out = output(is_integer ? DType::kInt64 : dtype_, sizes_);
        call.rolling = {statistic, 2, 1, 1, sizes_[2]};
        call.out = is_integer ? Output{} : out;
        call.picks = is_integer ? out : Output{};
        RollingKernels::kCpu.fold(call);
        check("rolling", out, sizes_, traits.is_selection);
        if (is_quantile(statistic) || statistic == Statistic::kLast) {
          order_picks(call);
        }
      }
    }
  }

  void order_picks(RollingCall call) {
    const std::array picks{output(DType::kInt64, sizes_), output(DType::kInt64, sizes_)};
    call.out = output(arithmetic_dtype(dtype_), sizes_);
    call.order_picks = {reinterpret_cast<int64_t*>(picks[0].data),
                        reinterpret_cast<int64_t*>(picks[1].data)};
    RollingKernels::kCpu.fold(call);
    for (const Output& out : {call.out, picks[0], picks[1]}) {
      check("rolling's picks", out, sizes_, true);
    }
  }

  // A window in the lanes, and one that takes its middle from the tree.
  void pair() {
    const Input x = input();
    const Input y = input();
    const Output out = output(DType::kFloat32, sizes_);
    for (const int64_t window : {5, 301}) {
      const WindowPass pass{sizes_[0], along(sizes_[1], {0, 0, window, 1, window / 2}), sizes_[2]};
      PairKernels::kCpu.fold({{PairStatistic::kCorr, 2, 1}, pass, x, y, out});
      check("rolling_pair", out, sizes_, false);
    }
  }

  void ewm() {
    const Input x = input();
    const Output out = output(DType::kFloat32, sizes_);
    for (const Term term : {Term::kMean, Term::kStd}) {
      EwmKernels::kCpu.scan({{term, 0.1, 1},
                             sizes_[0],
                             sizes_[1],
                             sizes_[2],
                             false,
                             {x.data},
                             dtype_,
                             out.data,
                             out.dtype});
      check("ewm", out, sizes_, false);
    }
  }

  // Dim 0 holds the jets' coefficients, of which there must be a power of two.
  void product(const WindowAxis& axis) {
    const Dims x_sizes{std::min<int64_t>(sizes_[0], 2), sizes_[1], sizes_[2]};
    const Dims out_sizes{x_sizes[0], axis.out_size, sizes_[2]};
    const Input x = input(dtype_, x_sizes);
    const Output out = output(dtype_, out_sizes);
    WindowKernels::kCpu.product(
        {dtype_, x_sizes[0], 1, axis, sizes_[2], x.data, nullptr, out.data});
    check("window_product", out, out_sizes, false);
    const Output x_grad = output(dtype_, x_sizes);
    WindowKernels::kCpu.product({dtype_, x_sizes[0], 1, axis, sizes_[2], x.data,
                                 input(dtype_, out_sizes).data, x_grad.data});
    check("window_product", x_grad, x_sizes, false);
  }

  // Two, three and more objectives each have their own algorithm.
  void pareto() {
    const Dims sizes{sizes_[0], sizes_[1]};
    for (const int64_t objectives : {sizes_[2], std::min<int64_t>(sizes_[2], 5)}) {
      ParetoCall call{sizes_[0], sizes_[1], objectives, input(), output(DType::kInt32, sizes)};
      ParetoKernels::kCpu.rank(call, {});
      check("non_dominate_rank", call.out, sizes, true);
      call.out = output(is_floating(dtype_) ? dtype_ : DType::kFloat32, sizes);
      ParetoKernels::kCpu.crowding(call, input(DType::kBool, sizes));
      check("crowding_distance", call.out, sizes, false);
    }
  }

  // Near ties may fall either way, so the neighbours are judged by their distances.
  void search() {
    const bool is_real = dtype_ == DType::kFloat32 || dtype_ == DType::kFloat64;
    if (!is_real && dtype_ != DType::kInt64) {
      return;
    }
    const Input x = input();
    const SearchCall call{{sizes_[0]}, sizes_[1], sizes_[1], sizes_[2], x, input()};
    const Dims sizes{sizes_[0], sizes_[1]};
    const Output counts = output(DType::kInt64, sizes);
    SearchKernels::kCpu.dominance_sum(call, std::nullopt, counts);
    check("dominance_sum", counts, sizes, true);
    const Output sums = output(dtype_, sizes);
    SearchKernels::kCpu.dominance_sum(call, input(dtype_, sizes), sums);
    check("dominance_sum", sums, sizes, false);
    for (const Metric metric : is_real ? up_to(Metric::kPlus) : std::vector<Metric>()) {
      const Dims pairs{sizes_[0], sizes_[1], 2};
      const Output distances = output(dtype_, pairs);
      SearchKernels::kCpu.nearest(call,
                                  {2, metric, false, distances, output(DType::kInt64, pairs)});
      check("nearest", distances, pairs, false);
    }
  }

  bool compares_;
  std::mt19937_64 engine_;
  std::list<std::vector<std::byte>> memory_;
  Dims sizes_;
  DType dtype_{};
  Values values_{};
  std::map<std::string, int> compared_;
  int differing_ = 0;
};

}  // namespace
}  // namespace evox_ops::cpu

int main(int argc, char** argv) {
  const std::string_view mode = argc == 2 ? argv[1] : "";
  if (mode != "write" && mode != "compare") {
    std::cerr << "expected one argument, write or compare\n";
    return EXIT_FAILURE;
  }
  return evox_ops::cpu::Kernels(mode == "compare").run() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
