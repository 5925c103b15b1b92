#include "cpu/sort/loops.h"

#include "core/base/order.h"
#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

// Most instruction sets compare only signed lanes.
template <class Key>
EVOX_INLINE Signed<Key> to_signed_order(Key key) {
  return static_cast<Signed<Key>>(key ^ Key{1} << (8 * sizeof(Key) - 1));
}

template <class T>
uint64_t key_of(const void* element) {
  return sort_key(*static_cast<const T*>(element));
}

template <class T>
KeyRange summarise(const void* keys, int64_t count) {
  using Key = SortKey<T>;
  Key lowest = kHighest<Key>;
  Key highest = 0;
  Key any = 0;
  Key all = kHighest<Key>;
  // GCC vectorises no loop that both makes a float's key and folds it.
  constexpr int64_t kBlock = 256;
  Key block[kBlock];
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t length = smaller(kBlock, count - first);
    for (int64_t i = 0; i < length; ++i) {
      block[i] = sort_key(static_cast<const T*>(keys)[first + i]);
    }
    for (int64_t i = 0; i < length; ++i) {
      lowest = smaller(lowest, block[i]);
      highest = larger(highest, block[i]);
      any |= block[i];
      all &= block[i];
    }
  }
  return {lowest, highest, any, all};
}

// Only with masks as wide as the keys does GCC vectorise this.
template <bool kHasDepths, class Key>
Trends compare_ordered(uint8_t* __restrict depths, const Key* keys, uint8_t depth, int64_t pairs) {
  Key rises = 0;
  Key falls = 0;
  Key ties = 0;
  for (int64_t i = 0; i < pairs; ++i) {
    const Key is_open = kHasDepths ? (Key{depths[i] ^ depth} - 1) >> 8 : -1;
    const Key rise = keys[i] < keys[i + 1] ? is_open : 0;
    const Key fall = keys[i] > keys[i + 1] ? is_open : 0;
    const Key tie = is_open ^ rise ^ fall;
    rises |= rise;
    falls |= fall;
    ties |= tie;
    if constexpr (kHasDepths) {
      depths[i] = static_cast<uint8_t>(depths[i] - tie);
    }
  }
  return {rises != 0, falls != 0, ties != 0};
}

template <class T>
Trends compare_neighbours(uint8_t* depths, const void* keys, uint8_t depth, int64_t pairs) {
  Signed<SortKey<T>> ordered[kMaxComparedPairs + 1];
  for (int64_t i = 0; i <= pairs; ++i) {
    ordered[i] = to_signed_order(sort_key(static_cast<const T*>(keys)[i]));
  }
  // The next keys load while these are compared.
  for (size_t byte = 0; byte < pairs * sizeof(T); byte += kCacheLineBytes) {
    prefetch(static_cast<const T*>(keys) + pairs, byte);
  }
  return depths == nullptr ? compare_ordered<false>(depths, ordered, depth, pairs)
                           : compare_ordered<true>(depths, ordered, depth, pairs);
}

template <class T>
void pack(uint64_t* __restrict words, const void* keys, Field field, int64_t count) {
  const auto lowest = static_cast<SortKey<T>>(field.lowest);
  for (int64_t i = 0; i < count; ++i) {
    const SortKey<T> key = sort_key(static_cast<const T*>(keys)[i]);
    words[i] |= uint64_t{(key - lowest) >> field.dropped_bits} << field.position;
  }
}

template <class Key>
void count_pairs(int32_t* __restrict ranks_a,
                 int32_t* __restrict ranks_b,
                 const Key* keys_a,
                 const Key* keys_b,
                 const int32_t* old_a,
                 const int32_t* old_b,
                 int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const int32_t a_is_first =
        (keys_a[i] < keys_b[i]) | ((keys_a[i] == keys_b[i]) & (old_a[i] < old_b[i]));
    ranks_a[i] += 1 - a_is_first;
    ranks_b[i] += a_is_first;
  }
}

template <class T>
void rank_columns(
    int32_t* ranks, const int32_t* old_ranks, const void* keys, Extent extent, void* spare) {
  const auto [length, lines] = extent;
  auto* __restrict ordered = static_cast<Signed<SortKey<T>>*>(spare);
  for (int64_t i = 0; i < length * lines; ++i) {
    ordered[i] = to_signed_order(sort_key(static_cast<const T*>(keys)[i]));
    ranks[i] = 0;
  }
  for (int64_t b = lines; b < length * lines; b += lines) {
    for (int64_t a = 0; a < b; a += lines) {
      count_pairs(ranks + a, ranks + b, ordered + a, ordered + b, old_ranks + a, old_ranks + b,
                  lines);
    }
  }
}

// A place lies above the middle one by half the excess of smaller keys over larger ones.
template <class T>
void place_columns(float* __restrict places, const void* keys, Extent extent, void* spare) {
  using Key = Signed<SortKey<T>>;
  using V = Vector<Key>;
  constexpr int64_t kAtOnce = 4;
  const auto [length, lines] = extent;
  const auto* elements = static_cast<const T*>(keys);
  auto* __restrict ordered = static_cast<Key*>(spare);
  for (int64_t i = 0; i < length * lines; ++i) {
    ordered[i] = to_signed_order(sort_key(elements[i]));
  }
  for (int64_t a = 0; a < length * lines; a += lines) {
    for (int64_t first = 0; first < lines; first += kAtOnce * kLanes<Key>) {
      V excesses[kAtOnce] = {};
      for (int64_t b = first; b < length * lines; b += lines) {
        for (int64_t k = 0; k < kAtOnce; ++k) {
          const V own = load<V>(ordered + a + first + k * kLanes<Key>);
          const V other = load<V>(ordered + b + k * kLanes<Key>);
          excesses[k] += (own < other) - (own > other);  // A true lane is -1.
        }
      }
      Key excess[kAtOnce * kLanes<Key>];
      memcpy(excess, excesses, sizeof(excess));
      for (int64_t i = 0; i < smaller(kAtOnce * kLanes<Key>, lines - first); ++i) {
        const auto twice = static_cast<int32_t>(length + 1 + excess[i]);
        const bool is_gap = is_nan(elements[a + first + i]);
        places[a + first + i] = is_gap ? kNan<float> : static_cast<float>(twice) / 2;
      }
    }
  }
}

// A word's place is the number of smaller ones. That takes no branch that could be mispredicted.
void counting_sort(uint64_t* words, int64_t count) {
  using V = Vector<int64_t>;
  static_assert(kMaxCountedWords % (int64_t{2} * kLanes<int64_t>) == 0);
  int64_t ordered[kMaxCountedWords] = {};
  int64_t places[kMaxCountedWords];
  for (int64_t i = 0; i < count; ++i) {
    ordered[i] = to_signed_order(words[i]);
  }
  for (int64_t i = 0; i < count; i += int64_t{2} * kLanes<int64_t>) {
    const V first = load<V>(ordered + i);
    const V second = load<V>(ordered + i + kLanes<int64_t>);
    V first_places{};
    V second_places{};
    for (int64_t other = 0; other < count; ++other) {
      // A true lane is -1.
      first_places -= first > ordered[other];
      second_places -= second > ordered[other];
    }
    store(places + i, first_places);
    store(places + i + kLanes<int64_t>, second_places);
  }
  for (int64_t i = 0; i < count; ++i) {
    words[places[i]] = static_cast<uint64_t>(to_signed_order(static_cast<uint64_t>(ordered[i])));
  }
}

}  // namespace

template <Isa>
KeyLoops key_loops(DType dtype) {
  return visit_stored(dtype, []<class T>() {
    return KeyLoops{key_of<T>, summarise<T>,    compare_neighbours<T>,
                    pack<T>,   rank_columns<T>, place_columns<T>};
  });
}

template <Isa>
CountingSortLoop counting_sort_loop() {
  return counting_sort;
}

template KeyLoops key_loops<kIsa>(DType);
template CountingSortLoop counting_sort_loop<kIsa>();

}  // namespace evox_ops::cpu
