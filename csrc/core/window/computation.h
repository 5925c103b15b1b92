// The computations of reduce_window: which reducer each one is, and in what dtype it accumulates.
#pragma once

#include <cstdint>

#include "core/reducers/reducers.h"
#include "core/window/distances.h"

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

// The row of a computation. Its `name` is null past the last one.
template <class Reducer>
struct ComputationRow {
  const char* name = nullptr;
  // Whether taking an element in twice changes nothing.
  bool is_idempotent = false;
};

template <class Visitor>
constexpr decltype(auto) visit_row(Computation computation, const Visitor& visitor) {
  using namespace reducers;
  switch (computation) {
    case Computation::kAdd:
      return visitor(ComputationRow<Sum>{"add", false});
    case Computation::kMul:
      return visitor(ComputationRow<Product>{"mul", false});
    case Computation::kMax:
      return visitor(ComputationRow<Max>{"max", true});
    case Computation::kMin:
      return visitor(ComputationRow<Min>{"min", true});
    case Computation::kFMax:
      return visitor(ComputationRow<NanMax>{"fmax", true});
    case Computation::kFMin:
      return visitor(ComputationRow<NanMin>{"fmin", true});
    case Computation::kLogAddExp:
      return visitor(ComputationRow<LogSumExp>{"logaddexp", false});
    case Computation::kAnd:
      return visitor(ComputationRow<BitAnd>{"and", true});
    case Computation::kOr:
      return visitor(ComputationRow<BitOr>{"or", true});
    case Computation::kXor:
      return visitor(ComputationRow<BitXor>{"xor", false});
  }
  return visitor(ComputationRow<LogSumExp>{});
}

struct ComputationTraits {
  const char* name;
  Algebra algebra;
  bool is_idempotent;
};

constexpr ComputationTraits traits_of(Computation computation) {
  return visit_row(computation, []<class R>(ComputationRow<R> row) {
    return ComputationTraits{row.name, R::kAlgebra, row.is_idempotent};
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
  // For float64, and with no computation: the sum of weight * (element - shift).
  kDistances,
};

// Calls `visitor.template operator()<Reducer>()`.
template <class Visitor>
decltype(auto) visit_reducer(Computation computation, WindowResult result, const Visitor& visitor) {
  if (result == WindowResult::kDistances) {
    return visitor.template operator()<reducers::Distances>();
  }
  return visit_row(computation,
                   [&]<class R>(ComputationRow<R>) { return visitor.template operator()<R>(); });
}

}  // namespace evox_ops
