// The computations of reduce_window: which reducer each one is, and in what type it accumulates.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/base/dtype.h"
#include "core/reducers/reducers.h"

namespace evox_ops {

enum class Computation : uint8_t {
  kAdd,
  kMul,
  kMax,
  kMin,
  kFMax,
  kFMin,
  kLogAddExp,
  kAnd,
  kOr,
  kXor,
};

enum class Algebra : uint8_t {
  kArithmetic,  // on floats, and on integers, which wrap
  kReal,        // on floats only
  kSelection,
  kBitwise,
};

// The row of a computation. Its `name` is null past the last one.
template <class Reducer, Algebra kAlgebra>
struct ComputationRow {
  const char* name = nullptr;
  // Whether taking an element in twice changes nothing.
  bool is_idempotent = false;
  const char* alias = nullptr;
};

template <class Visitor>
constexpr decltype(auto) visit_row(Computation computation, const Visitor& visitor) {
  using namespace reducers;
  switch (computation) {
    case Computation::kAdd:
      return visitor(ComputationRow<Sum, Algebra::kArithmetic>{"add", false, "sum"});
    case Computation::kMul:
      return visitor(ComputationRow<Product, Algebra::kArithmetic>{"mul", false, "prod"});
    case Computation::kMax:
      return visitor(ComputationRow<Max, Algebra::kSelection>{"max", true});
    case Computation::kMin:
      return visitor(ComputationRow<Min, Algebra::kSelection>{"min", true});
    case Computation::kFMax:
      return visitor(ComputationRow<NanMax, Algebra::kSelection>{"fmax", true});
    case Computation::kFMin:
      return visitor(ComputationRow<NanMin, Algebra::kSelection>{"fmin", true});
    case Computation::kLogAddExp:
      return visitor(ComputationRow<LogSumExp, Algebra::kReal>{"logaddexp", false});
    case Computation::kAnd:
      return visitor(ComputationRow<BitAnd, Algebra::kBitwise>{"and", true});
    case Computation::kOr:
      return visitor(ComputationRow<BitOr, Algebra::kBitwise>{"or", true});
    case Computation::kXor:
      return visitor(ComputationRow<BitXor, Algebra::kBitwise>{"xor", false});
  }
  return visitor(ComputationRow<LogSumExp, Algebra::kReal>{});
}

struct ComputationTraits {
  const char* name;
  const char* alias;
  Algebra algebra;
  bool is_idempotent;
};

constexpr ComputationTraits traits_of(Computation computation) {
  return visit_row(computation, []<class R, Algebra kAlgebra>(ComputationRow<R, kAlgebra> row) {
    return ComputationTraits{row.name, row.alias, kAlgebra, row.is_idempotent};
  });
}

constexpr bool is_selection(Computation computation) {
  return traits_of(computation).algebra == Algebra::kSelection;
}

constexpr bool is_bitwise(Computation computation) {
  return traits_of(computation).algebra == Algebra::kBitwise;
}

enum class WindowResult : uint8_t {
  kValues,
  // For a selection of floats: the flat index of each pick, or -1 for the init value.
  kPicks,
  // For kLogAddExp: the sum of weight * e^(element - shift), with no init value.
  kExpSums,
};

constexpr DType accumulator_dtype(WindowResult result, DType input, int64_t element_count) {
  // An index is as wide as the value beside it.
  const bool has_long_indices =
      result == WindowResult::kPicks && element_count >= std::numeric_limits<int32_t>::max();
  return has_long_indices ? DType::kFloat64 : arithmetic_dtype(input);
}

// Calls `visitor.template operator()<Reducer, T>()`, for a dtype from accumulator_dtype that suits
// the computation. On bool, only the bitwise computations do.
template <class Visitor>
decltype(auto) visit_computation(Computation computation,
                                 WindowResult result,
                                 DType accumulator,
                                 const Visitor& visitor) {
  const auto floats = [&]<class R>(R) {
    return accumulator == DType::kFloat32 ? visitor.template operator()<R, float>()
                                          : visitor.template operator()<R, double>();
  };
  // Wrapping and bitwise arithmetic do not depend on the sign.
  const auto integers = [&]<class R>(R) {
    return visit_size(size_of(accumulator), [&]<class T>() {
      return visitor
          .template operator()<R, std::conditional_t<std::is_integral_v<T>, T, int64_t>>();
    });
  };
  return visit_row(computation, [&]<class R, Algebra kAlgebra>(ComputationRow<R, kAlgebra>) {
    if constexpr (kAlgebra == Algebra::kArithmetic) {
      return is_floating(accumulator) ? floats(R{}) : integers(R{});
    } else if constexpr (kAlgebra == Algebra::kReal) {
      return floats(R{});
    } else if constexpr (kAlgebra == Algebra::kBitwise) {
      return integers(R{});
    } else {
      if (is_floating(accumulator)) {
        return result == WindowResult::kPicks ? floats(reducers::Arg<R>{}) : floats(R{});
      }
      return visit_integer(accumulator, [&]<class T>() {
        return visitor.template operator()<typename R::ForIntegers, T>();
      });
    }
  });
}

// Folds the init value into a window's state. `value` is then the result, and `extra` any pick.
template <class R, class V>
EVOX_INLINE auto finish_window(typename R::template State<V> state, V init) {
  state = R::combine(R::lift(init, splat<Signed<V>>(-1)), state);
  state.value = R::finish(state, Tally{});
  return state;
}

// For kExpSums, where no element of a window exceeds its shift. An empty sum is 0 for any shift.
template <class V>
EVOX_INLINE V finish_exp_sum(reducers::Pair<V, V> state, V shift) {
  return state.extra == 0 ? V{} : state.extra * reducers::LogSumExp::power(state.value, shift);
}

}  // namespace evox_ops
