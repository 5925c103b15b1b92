#include "cpu/sort/line_sorter.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <numeric>

#include "cpu/sort/monotone.h"

namespace evox_ops::cpu {
namespace {

// Longer lines are first split into buckets that fit the cache and that threads can share.
constexpr int64_t kLongLine = int64_t{1} << 16;
// Finding that a short line is not monotone is a fair part of sorting it, so the next few skip
// that.
constexpr int64_t kShortLine = 512;
constexpr int64_t kLinesPerLook = 8;
constexpr size_t kMaxInsertedWords = 8;
// Once the words have this many key bits more than log2(n), ties are likely to be rare.
constexpr int kEnoughSpareBits = 12;

// Skips the thread pool, whose overhead would show on the many short runs.
template <class Body>
void for_ranges(int64_t count, const Body& body) {
  count <= kGrainElements ? body(0, count) : parallel_for(count, kGrainElements, body);
}

KeyRange summarise(const LineKey& key, const std::byte* dense, int64_t count) {
  KeyRange all{UINT64_MAX, 0, 0, UINT64_MAX};
  std::mutex mutex;
  for_ranges(count, [&](int64_t begin, int64_t end) {
    const KeyRange part = key.loops.summarise(dense + begin * key.element_size, end - begin);
    const std::scoped_lock lock(mutex);
    all = {std::min(all.lowest, part.lowest), std::max(all.highest, part.highest),
           all.bits_in_any | part.bits_in_any, all.bits_in_all & part.bits_in_all};
  });
  return all;
}

}  // namespace

LineSorter::LineSorter(const std::vector<LineKey>& keys, int64_t length)
    : keys_(&keys),
      length_(length),
      index_bits_(bit_width(length - 1)),
      index_mask_((uint64_t{1} << index_bits_) - 1) {}

void LineSorter::sort(int64_t* order) {
  auto* spare = spare_.reserve<uint64_t>(length_);
  const bool is_worth_a_look = length_ > kShortLine || lines_since_monotone_ % kLinesPerLook == 0;
  if (is_worth_a_look &&
      sort_if_monotone(*keys_, std::span(order, length_), reinterpret_cast<uint8_t*>(spare))) {
    lines_since_monotone_ = 0;
    return;
  }
  ++lines_since_monotone_;
  const Words words(reinterpret_cast<uint64_t*>(order), length_);
  for_ranges(length_,
             [&](int64_t begin, int64_t end) { std::iota(order + begin, order + end, begin); });
  const Packing packing = pack({words, 0});
  if (packing.low_bit == 64) {
    return;
  }
  if (length_ > kLongLine && !std::is_sorted(words.begin(), words.end())) {
    sort_in_buckets(words, spare, packing);
  } else {
    finish_sorting(words, spare, packing);
    for (uint64_t& word : words) {
      word &= index_mask_;
    }
  }
}

void LineSorter::sort_in_buckets(Words words, uint64_t* spare, Packing packing) {
  const std::vector<int64_t> starts = partition_by_top_bits(words, spare, packing.low_bit);
  // Buckets differ widely in size, so each thread takes the next one when it is free.
  std::atomic<size_t> next_bucket = 0;
  parallel_for(thread_count(), 1, [&](int64_t, int64_t) {
    LineSorter sorter(*keys_, length_);
    for (size_t bucket = next_bucket++; bucket + 1 < starts.size(); bucket = next_bucket++) {
      const Words sorted(spare + starts[bucket], spare + starts[bucket + 1]);
      uint64_t* target = words.data() + starts[bucket];
      if (sorted.size() > 1) {
        sorter.finish_sorting(sorted, target, packing);
      }
      std::transform(sorted.begin(), sorted.end(), target,
                     [mask = index_mask_](uint64_t word) { return word & mask; });
    }
  });
}

// Leaves the words in their final order, with anything at all above the indices.
void LineSorter::finish_sorting(Words words, uint64_t* spare, Packing packing) {
  while (true) {
    if (packing.low_bit < 64) {
      radix_.sort(words, spare, packing.low_bit);
      find_ties(words, packing);
    }
    if (ties_.empty()) {
      return;
    }
    const Tie tie = ties_.back();
    ties_.pop_back();
    words = tie.words;
    for (uint64_t& word : words) {
      word &= index_mask_;
    }
    packing = pack(tie);
  }
}

void LineSorter::find_ties(Words words, Packing packing) {
  if (packing.next_key == keys_->size()) {
    return;
  }
  const auto tie = [&](uint64_t a, uint64_t b) { return (a ^ b) <= index_mask_; };
  auto begin = words.begin();
  while ((begin = std::adjacent_find(begin, words.end(), tie)) != words.end()) {
    const auto end = std::find_if(begin, words.end(), [&](uint64_t b) { return !tie(*begin, b); });
    const Tie found{{begin, end}, packing.next_key};
    found.words.size() <= kMaxInsertedWords ? sort_by_insertion(found) : ties_.push_back(found);
    begin = end;
  }
}

void LineSorter::sort_by_insertion(Tie tie) const {
  const auto precedes = [&](uint64_t a, uint64_t b) {
    for (const LineKey& key : std::span(*keys_).subspan(tie.key)) {
      const auto key_of = [&](uint64_t word) {
        const auto index = static_cast<int64_t>(word & index_mask_);
        return key.loops.key_of(key.data + index * key.step * key.element_size);
      };
      if (const uint64_t first = key_of(a), second = key_of(b); first != second) {
        return first < second;
      }
    }
    return false;
  };
  for (size_t next = 1; next < tie.words.size(); ++next) {
    for (size_t i = next; i > 0 && precedes(tie.words[i], tie.words[i - 1]); --i) {
      std::swap(tie.words[i], tie.words[i - 1]);
    }
  }
}

// Takes words that hold only indices. Of each key it packs the bits that vary; when only the top
// ones fit, the key counts as unread, and within a tie its range is that much narrower.
LineSorter::Packing LineSorter::pack(Tie tie) {
  const int64_t count = std::ssize(tie.words);
  const int enough = std::max(index_bits_, 64 - bit_width(count) - kEnoughSpareBits);
  const auto wants_more = [&](Packing packing) {
    const bool follows_ties =
        packing.next_key > tie.key && (*keys_)[packing.next_key - 1].is_often_tied;
    return packing.low_bit > (follows_ties ? index_bits_ : enough);
  };
  Packing packing{64, tie.key};
  for (; packing.next_key < keys_->size() && wants_more(packing); ++packing.next_key) {
    const LineKey& key = (*keys_)[packing.next_key];
    const std::byte* dense = read_key(key, tie.words);
    const KeyRange range = summarise(key, dense, count);
    if (range.lowest == range.highest) {
      continue;
    }
    const int top = bit_width(range.highest - range.lowest);
    const int varying = top - std::countr_zero(range.bits_in_any ^ range.bits_in_all);
    const int taken = std::min(varying, packing.low_bit - index_bits_);
    packing.low_bit -= taken;
    const Field field{range.lowest, top - taken, packing.low_bit};
    for_ranges(count, [&](int64_t begin, int64_t end) {
      key.loops.pack(&tie.words[begin], dense + begin * key.element_size, field, end - begin);
    });
    if (taken < varying) {
      break;
    }
  }
  return packing;
}

// The key's elements for `words`, dense.
const std::byte* LineSorter::read_key(const LineKey& key, Words words) {
  // A run of the line's length has not been split, so it is still in the line's order.
  if (std::ssize(words) == length_ && key.step == 1) {
    return key.data;
  }
  std::byte* dense = gathered_.reserve(std::ssize(words) * key.element_size);
  visit_size(key.element_size, [&]<class T>() {
    const T* elements = reinterpret_cast<const T*>(key.data);
    std::transform(words.begin(), words.end(), reinterpret_cast<T*>(dense),
                   [=, mask = index_mask_](uint64_t word) {
                     return elements[static_cast<int64_t>(word & mask) * key.step];
                   });
  });
  return dense;
}

}  // namespace evox_ops::cpu
