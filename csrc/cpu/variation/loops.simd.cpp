#include "cpu/variation/loops.h"

#include "cpu/base/intrinsics.h"

namespace evox_ops::cpu {
namespace {

// The genes from `place` on, as core/variation/formulas.h wants them.
template <class V>
struct Genes {
  using Mask = Signed<V>;
  static constexpr bool kIsScalar = kLaneCount<V> == 1;

  const GeneTile* tile;
  int64_t place;

  EVOX_INLINE V operator[](int operand) const {
    return read(tile->operands[operand]);
  }
  EVOX_INLINE int64_t row_length() const {
    return tile->row_length;
  }
  EVOX_INLINE Unsigned<V> word() const {
    return widen(tile->words + place);
  }
  EVOX_INLINE Unsigned<V> rare_word(Mask mask) const {
    using U = Unsigned<V>;
    U words{};
    for (uint32_t lanes = lanes_of(mask); lanes != 0; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      const auto word = static_cast<uint32_t>(tile->stream.rare_bits(tile->first + place + lane));
      words = iota<U>() == splat<U>(lane) ? splat<U>(word) : words;
    }
    return words;
  }
  EVOX_INLINE bool is_any(Mask mask) const {
    return lanes_of(mask) != 0;
  }
  EVOX_INLINE int64_t donor_count() const {
    return tile->donor_count;
  }
  EVOX_INLINE V donor(int64_t which) const {
    return read(tile->donors[which]);
  }
  EVOX_INLINE auto is_marked() const {
    return widen(tile->marks + place) != 0;
  }
  EVOX_INLINE void put(int result, V value) const {
    store(tile->results[result] + place * int64_t{sizeof(Element<V>)}, value);
  }

 private:
  EVOX_INLINE V read(const std::byte* elements) const {
    return load<V>(elements + place * int64_t{sizeof(Element<V>)});
  }

  static EVOX_INLINE Unsigned<V> widen(const uint32_t* words) {
    if constexpr (kIsScalar) {
      return load<uint32_t>(words);
    } else {
      return __builtin_convertvector(load<Lanes<uint32_t, kLaneCount<V>>>(words), Unsigned<V>);
    }
  }

  static EVOX_INLINE uint32_t lanes_of(Mask mask) {
    if constexpr (kIsScalar) {
      return static_cast<uint32_t>(mask != 0);
    } else {
      return sign_bits(mask);
    }
  }
};

// The last vector overlaps the one before, and gives those genes the same values again.
template <class V, class Body>
EVOX_INLINE void for_each_vector(const GeneTile& given, const Body& body) {
  const GeneTile tile = given;  // No store can change a copy.
  for (int64_t place = 0; place < tile.count; place += kLaneCount<V>) {
    body.template operator()<V>(Genes<V>{&tile, smaller(place, tile.count - kLaneCount<V>)});
  }
}

template <class T, class Body>
EVOX_INLINE void for_each_gene(const GeneTile& tile, const Body& body) {
  tile.count < kLanes<T> ? for_each_vector<T>(tile, body) : for_each_vector<Vector<T>>(tile, body);
}

template <class Formula, class T>
bool accepts(const GeneTile& tile) {
  bool refuses = false;
  for_each_gene<T>(tile, [&]<class V>(const Genes<V>& genes) {
    refuses |= genes.is_any(Formula::accepts(genes) == 0);
  });
  return !refuses;
}

template <class Formula, class T>
[[gnu::flatten]] void apply(const GeneTile& tile) {
  for_each_gene<T>(tile, []<class V>(const Genes<V>& genes) { Formula::template apply<V>(genes); });
}

}  // namespace

template <Isa>
GeneLoops gene_loops(Variation variation, DType dtype) {
  return visit_variation(variation, dtype, []<class Formula, class T>() {
    return GeneLoops{accepts<Formula, T>, apply<Formula, T>};
  });
}

template GeneLoops gene_loops<kIsa>(Variation, DType);

}  // namespace evox_ops::cpu
