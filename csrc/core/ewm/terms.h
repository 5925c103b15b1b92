// Which scan gives each term.
#pragma once

#include <type_traits>

#include "core/ewm/gradient.h"

namespace evox_ops::ewm {

// Calls `visitor.template operator()<Scan>()`. The gradient's terms take no Ranged.
template <class N, class Visitor>
decltype(auto) visit_scan(Term term, const Visitor& visitor) {
  if constexpr (!std::is_same_v<N, Ranged>) {
    switch (term) {
      case Term::kMeanSlope:
        return visitor.template operator()<Slope<Mean<N>>>();
      case Term::kVarSlope:
      case Term::kStdSlope:
        return visitor.template operator()<Slope<Variance<N>>>();
      case Term::kLever:
        return visitor.template operator()<Lever<N>>();
      case Term::kMeanGradient:
        return visitor.template operator()<Gradient<N, false>>();
      case Term::kSpreadGradient:
        return visitor.template operator()<Gradient<N, true>>();
      default:
        break;
    }
  }
  switch (term) {
    case Term::kMean:
      return visitor.template operator()<Mean<N>>();
    case Term::kVar:
    case Term::kStd:
      return visitor.template operator()<Variance<N>>();
    case Term::kCarry:
      return visitor.template operator()<Carry<Plain<N>>>();
    default:
      return visitor.template operator()<Coefficient<N>>();
  }
}

}  // namespace evox_ops::ewm
