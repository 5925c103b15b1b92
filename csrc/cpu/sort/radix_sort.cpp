#include "cpu/sort/radix_sort.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/base/vector.h"

namespace evox_ops::cpu {
namespace {

constexpr int kMaxDigitBits = 12;
// Sorting by this many bits more than log2(n) leaves few words out of order, even though the
// exponent bits of floats say little.
constexpr int kSlackBits = 8;

struct Digit {
  int shift;
  uint64_t mask;

  uint64_t of(uint64_t word) const {
    return word >> shift & mask;
  }
};

template <class Count>
void scatter(Words words, uint64_t* __restrict target, Digit digit, Count* __restrict places) {
#pragma GCC unroll 4
  for (const uint64_t word : words) {
    target[places[digit.of(word)]++] = word;
  }
}

// For a target outside the cache, where the processor cannot follow so many streams by itself.
void scatter_far(Words words,
                 uint64_t* __restrict target,
                 Digit digit,
                 int64_t* __restrict places) {
#pragma GCC unroll 4
  for (const uint64_t& word : words) {
    prefetch(&word, kPrefetchBytes);
    uint64_t* place = target + places[digit.of(word)]++;
    *place = word;
    prefetch(place, kCacheLineBytes);
  }
}

// Also counts the next digit, while each word is in a register.
template <class Count>
void scatter_and_count(Words words,
                       uint64_t* __restrict target,
                       Digit digit,
                       Count* __restrict places,
                       Digit next,
                       Count* __restrict counts) {
#pragma GCC unroll 4
  for (const uint64_t word : words) {
    target[places[digit.of(word)]++] = word;
    ++counts[next.of(word)];
  }
}

template <class Count>
void count_digits(Words words, Digit digit, Count* __restrict counts) {
#pragma GCC unroll 4
  for (const uint64_t word : words) {
    ++counts[digit.of(word)];
  }
}

}  // namespace

// Sorts by the top bits alone, then repairs the few runs that those leave unsorted.
void RadixSorter::sort(Words words, uint64_t* spare, int low_bit) {
  const size_t count = words.size();
  if (count <= kMaxCountedWords) {
    counting_sort_(words.data(), std::ssize(words));
    return;
  }
  if (std::is_sorted(words.begin(), words.end())) {
    return;
  }
  uint64_t varying = 0;
  for (const uint64_t word : words) {
    varying |= word ^ words[0];
  }
  const int high_bit = bit_width(varying);
  const int split = std::max(low_bit, high_bit - bit_width(count) - kSlackBits);
  count <= UINT32_MAX ? sort_by_digits<uint32_t>(words, spare, split, high_bit)
                      : sort_by_digits<uint64_t>(words, spare, split, high_bit);

  for (size_t i = 1; split > low_bit && i < count; ++i) {
    if (words[i] > words[i - 1]) {
      continue;
    }
    const auto is_in_run = [&](size_t other) { return (words[other] ^ words[i]) >> split == 0; };
    size_t begin = i - 1;
    size_t end = i + 1;
    while (begin > 0 && is_in_run(begin - 1)) {
      --begin;
    }
    while (end < count && is_in_run(end)) {
      ++end;
    }
    if (end - begin == 2) {
      std::swap(words[i - 1], words[i]);
    } else {
      sort(words.subspan(begin, end - begin), spare, low_bit);
    }
    i = end;
  }
}

template <class Count>
void RadixSorter::sort_by_digits(Words words, uint64_t* spare, int low_bit, int high_bit) {
  const int widest = std::min(kMaxDigitBits, bit_width(words.size()));
  const auto passes = static_cast<int>(ceil_div(high_bit - low_bit, widest));
  const auto bits = static_cast<int>(ceil_div(high_bit - low_bit, passes));
  const int64_t buckets = int64_t{1} << bits;
  Count* places = counts_.reserve<Count>(2 * buckets);
  Count* counts = places + buckets;
  Digit digit{low_bit, static_cast<uint64_t>(buckets - 1)};
  Words source = words;

  std::fill_n(counts, buckets, 0);
  count_digits(source, digit, counts);
  for (int pass = 1; pass <= passes; ++pass, digit.shift += bits) {
    std::exclusive_scan(counts, counts + buckets, places, Count{0});
    if (pass < passes) {
      std::fill_n(counts, buckets, 0);
      scatter_and_count(source, spare, digit, places, {digit.shift + bits, digit.mask}, counts);
    } else {
      scatter(source, spare, digit, places);
    }
    source = {std::exchange(spare, source.data()), source.size()};
  }
  if (source.data() != words.data()) {
    std::copy(source.begin(), source.end(), words.begin());
  }
}

std::vector<int64_t> partition_by_top_bits(Words words, uint64_t* target, int low_bit) {
  const int shift = std::max(low_bit, 64 - kMaxDigitBits + 1);
  const Digit digit{shift, UINT64_MAX >> shift};
  const auto buckets = static_cast<int64_t>(digit.mask) + 1;
  const int64_t count = std::ssize(words);
  const int64_t chunks = std::min(thread_count(), ceil_div(count, kGrainElements));
  std::vector<int64_t> places(chunks * buckets);
  const auto for_each_chunk = [&](const auto& body) {
    parallel_for(chunks, 1, [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        const int64_t first = count * chunk / chunks;
        body(words.subspan(first, count * (chunk + 1) / chunks - first), &places[chunk * buckets]);
      }
    });
  };

  for_each_chunk([&](Words chunk, int64_t* counts) { count_digits(chunk, digit, counts); });
  std::vector<int64_t> starts(buckets + 1, count);
  int64_t next = 0;
  for (int64_t bucket = 0; bucket < buckets; ++bucket) {
    starts[bucket] = next;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      next += std::exchange(places[chunk * buckets + bucket], next);
    }
  }
  for_each_chunk([&](Words chunk, int64_t* own) { scatter_far(chunk, target, digit, own); });
  return starts;
}

}  // namespace evox_ops::cpu
