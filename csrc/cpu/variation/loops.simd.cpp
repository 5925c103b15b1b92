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
  Mask is_valid = splat<Mask>(-1);

  EVOX_INLINE V operator[](int operand) const {
    return read(tile->operands[operand]);
  }
  EVOX_INLINE int64_t row_length() const {
    return tile->row_length;
  }
  EVOX_INLINE Unsigned<V> word(int stream) const {
    return widen(tile->words[stream] + place);
  }
  EVOX_INLINE Unsigned<V> rare_word(Mask mask) const {
    uint32_t words[kLaneCount<V>]{};
    for (uint32_t lanes = lanes_of(mask); lanes != 0; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      words[lane] = static_cast<uint32_t>(tile->stream.rare_bits(tile->first + place + lane));
    }
    return widen(words);
  }
  EVOX_INLINE bool is_any(Mask mask) const {
    return lanes_of(mask) != 0;
  }
  EVOX_INLINE void require(Mask mask) {
    is_valid &= mask;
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
template <class Formula, class V>
bool apply_by_lanes(const GeneTile& given) {
  const GeneTile tile = given;  // No store can change a copy.
  Genes<V> genes{&tile, 0};
  for (int64_t place = 0; place < tile.count; place += kLaneCount<V>) {
    genes.place = smaller(place, tile.count - kLaneCount<V>);
    Formula::template apply<V>(genes);
  }
  return !genes.is_any(genes.is_valid == 0);
}

template <class Formula, class T>
bool apply(const GeneTile& tile) {
  return tile.count < kLanes<T> ? apply_by_lanes<Formula, T>(tile)
                                : apply_by_lanes<Formula, Vector<T>>(tile);
}

}  // namespace

template <Isa>
GeneLoop gene_loop(Variation variation, DType dtype) {
  return visit_variation(variation, dtype,
                         []<class Formula, class T>() { return &apply<Formula, T>; });
}

template GeneLoop gene_loop<kIsa>(Variation, DType);

}  // namespace evox_ops::cpu
