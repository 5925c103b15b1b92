// The variation operators, each as a formula of one gene, or of a vector of genes.
//
// An engine on each back end maps a formula over a population. It passes a `gene` that has:
//   gene[k]            operand k, as lanes V of float or double
//   gene.row_length()  how many genes a row has
//   gene.word()        32 random bits a lane
//   gene.rare_word(m)  as many more, which cost far more, in the lanes of the mask m
//   gene.is_any(m)     whether m has any lane
//   gene.donor(j)      with kHasDonors: this column of the row's donor j, of gene.donor_count()
//   gene.is_marked()   with kHasDonors: holds for one random gene of each row
//   gene.put(k, v)     stores result k
//
// The engine refuses a call unless `accepts` holds for each gene. That reads only the operands
// whose bits are in kChecked.
#pragma once

#include <cstdint>
#include <limits>

#include "core/base/exp_log.h"
#include "core/base/lanes.h"

namespace evox_ops {

template <class V>
EVOX_INLINE auto is_probability(V x) {
  return (x >= 0) & (x <= 1);
}

template <class V>
EVOX_INLINE auto is_finite(V x) {
  return wrapping_abs(x) < kHighest<Element<V>>;
}

template <class V>
EVOX_INLINE auto is_magnitude(V x) {
  return (x >= 0) & (x < kHighest<Element<V>>);
}

// In (0, 1), from all bits but the lowest. Near 0 even a float keeps them all, so that one gene
// in millions mutates as often as it should.
template <class V>
EVOX_INLINE V fraction_of(Unsigned<V> word) {
  using T = Element<V>;
  V whole;
  if constexpr (kLaneCount<V> == 1) {
    whole = static_cast<T>(static_cast<int32_t>(word >> 1U));
  } else {
    whole = __builtin_convertvector(
        __builtin_convertvector(word >> 1U, Lanes<int32_t, kLaneCount<V>>), V);
  }
  constexpr T kBelowOne = 1 - (sizeof(T) == 4 ? T{0x1p-24} : T{0x1p-53});
  return smaller(whole * T{0x1p-31} + T{0x1p-32}, splat<V>(kBelowOne));
}

// From bit 0, or from bit 1, which moves the fraction by only 2^-31.
template <class U>
EVOX_INLINE auto coin_of(U word, unsigned bit = 0) {
  return (word & (1U << bit)) == 0;
}

// A second word, at no cost. The pairs form an even lattice of 2^32 points, 2^-16 apart.
template <class U>
EVOX_INLINE U partner_of(U word) {
  return word * 0x9E3779B9U & UINT32_MAX;
}

// For a base in [0, 1], and a result that cannot overflow.
template <class V>
EVOX_INLINE V fraction_power(V base, V exponent) {
  const V least = splat<V>(detail::FloatFormat<Element<V>>::kSmallestNormal);
  return exp_in_range(log_of_normal(larger(base, least)) * exponent);
}

// A NaN stays.
template <class V>
EVOX_INLINE V within(V x, V low, V high) {
  return smaller(larger(x, low), high);
}

// Unlike the whole difference, it cannot overflow.
template <class V>
EVOX_INLINE V half_difference(V a, V b) {
  return a / 2 - b / 2;
}

// Deb and Agrawal, "Simulated binary crossover for continuous search space" (1995).
struct SimulatedBinary {
  enum : uint8_t { kFirst, kProbability, kIndex, kSecond, kOperands };
  static constexpr int kResults = 2;
  static constexpr bool kHasDonors = false;
  static constexpr unsigned kChecked = 1U << kProbability | 1U << kIndex;

  template <class Gene>
  static EVOX_INLINE auto accepts(const Gene& gene) {
    return is_probability(gene[kProbability]) & is_magnitude(gene[kIndex]);
  }

  template <class V, class Gene>
  static EVOX_INLINE void apply(const Gene& gene) {
    const V first = gene[kFirst];
    const V second = gene[kSecond];
    // Where the lot makes a gene cross, its share of the probability is uniform again.
    const V lot = 2 * fraction_of<V>(gene.word());
    const V u = smaller(lot * (1 / gene[kProbability]), splat<V>(1));
    // The children lie `spread` times as far apart as their parents.
    const V exponent = 1 / (gene[kIndex] + 1);
    const V spread = fraction_power(u, coin_of(gene.word(), 1) ? exponent : -exponent);
    const V step = (spread - 1) * half_difference(first, second);
    const V near_first = first + step;
    const V near_second = second - step;
    const auto crosses = lot < gene[kProbability];
    const auto swaps = coin_of(gene.word());
    gene.put(0, crosses ? (swaps ? near_second : near_first) : first);
    gene.put(1, crosses ? (swaps ? near_first : near_second) : second);
  }
};

// Deb and Goyal, "A combined genetic adaptive search (GeneAS) for engineering design" (1996), in
// the form whose steps shrink towards a bound.
struct PolynomialMutation {
  enum : uint8_t { kX, kLow, kHigh, kMutationsPerRow, kIndex, kOperands };
  static constexpr int kResults = 1;
  static constexpr bool kHasDonors = false;
  static constexpr unsigned kChecked =
      1U << kLow | 1U << kHigh | 1U << kMutationsPerRow | 1U << kIndex;

  template <class Gene>
  static EVOX_INLINE auto accepts(const Gene& gene) {
    return is_finite(gene[kLow]) & is_finite(gene[kHigh]) & (gene[kLow] <= gene[kHigh]) &
           is_magnitude(gene[kMutationsPerRow]) & is_magnitude(gene[kIndex]);
  }

  template <class V, class Gene>
  static EVOX_INLINE void apply(const Gene& gene) {
    const V low = gene[kLow];
    const V high = gene[kHigh];
    V x = within(gene[kX], low, high);
    const V lot = fraction_of<V>(gene.word()) * static_cast<Element<V>>(gene.row_length());
    const auto mutates = lot < gene[kMutationsPerRow];
    if (gene.is_any(mutates)) {
      const V half_range = half_difference(high, low);
      const auto falls = coin_of(gene.word());
      const V behind = (falls ? half_difference(high, x) : half_difference(x, low)) / half_range;
      const V u = fraction_of<V>(gene.rare_word(mutates));
      const V degree = gene[kIndex] + 1;
      const V rest = fraction_power(u + (1 - u) * fraction_power(behind, degree), 1 / degree);
      const V half_step = (1 - rest) * (falls ? -half_range : half_range);
      x = (mutates & (half_range > 0)) ? within(x + half_step + half_step, low, high) : x;
    }
    gene.put(0, x);
  }
};

// Storn and Price, "Differential evolution" (1997), with binomial crossover.
struct DifferentialTrial {
  enum : uint8_t { kX, kWeight, kRate, kLow, kHigh, kOperands };
  static constexpr int kResults = 1;
  static constexpr bool kHasDonors = true;
  static constexpr unsigned kChecked = 1U << kRate | 1U << kLow | 1U << kHigh;

  template <class Gene>
  static EVOX_INLINE auto accepts(const Gene& gene) {
    return is_probability(gene[kRate]) & (gene[kLow] <= gene[kHigh]);
  }

  template <class V, class Gene>
  static EVOX_INLINE void apply(const Gene& gene) {
    V halves{};
    for (int64_t j = 1; j < gene.donor_count(); j += 2) {
      halves += half_difference(gene.donor(j), gene.donor(j + 1));
    }
    const V mutant = 2 * (gene.donor(0) / 2 + gene[kWeight] * halves);
    const auto is_taken = (fraction_of<V>(gene.word()) < gene[kRate]) | gene.is_marked();
    gene.put(0, within(is_taken ? mutant : gene[kX], gene[kLow], gene[kHigh]));
  }
};

// Kennedy and Eberhart, "Particle swarm optimization" (1995), with an inertia weight.
struct SwarmStep {
  enum : uint8_t {
    kX,
    kVelocity,
    kPersonalBest,
    kGlobalBest,
    kInertia,
    kPersonalPull,
    kGlobalPull,
    kLow,
    kHigh,
    kOperands
  };
  static constexpr int kResults = 2;
  static constexpr bool kHasDonors = false;
  static constexpr unsigned kChecked = 1U << kLow | 1U << kHigh;

  template <class Gene>
  static EVOX_INLINE auto accepts(const Gene& gene) {
    return gene[kLow] <= gene[kHigh];
  }

  template <class V, class Gene>
  static EVOX_INLINE void apply(const Gene& gene) {
    const V x = gene[kX];
    const V half_pull = gene[kPersonalPull] * fraction_of<V>(gene.word()) *
                            half_difference(gene[kPersonalBest], x) +
                        gene[kGlobalPull] * fraction_of<V>(partner_of(gene.word())) *
                            half_difference(gene[kGlobalBest], x);
    const V velocity = gene[kInertia] * gene[kVelocity] + 2 * half_pull;
    gene.put(0, within(x + velocity, gene[kLow], gene[kHigh]));
    gene.put(1, velocity);
  }
};

enum class Variation : uint8_t {
  kSimulatedBinary,
  kPolynomialMutation,
  kDifferentialTrial,
  kSwarmStep,
};

inline constexpr int kMaxGeneOperands = SwarmStep::kOperands;

// Calls `visitor.template operator()<Formula, T>()`, where T is the type that genes of this dtype
// are computed in.
template <class Visitor>
constexpr decltype(auto) visit_variation(Variation variation, DType dtype, const Visitor& visitor) {
  const auto visit = [&]<class Formula>() -> decltype(auto) {
    return dtype == DType::kFloat64 ? visitor.template operator()<Formula, double>()
                                    : visitor.template operator()<Formula, float>();
  };
  switch (variation) {
    case Variation::kSimulatedBinary:
      return visit.template operator()<SimulatedBinary>();
    case Variation::kPolynomialMutation:
      return visit.template operator()<PolynomialMutation>();
    case Variation::kDifferentialTrial:
      return visit.template operator()<DifferentialTrial>();
    case Variation::kSwarmStep:
      break;
  }
  return visit.template operator()<SwarmStep>();
}

}  // namespace evox_ops
