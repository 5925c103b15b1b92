#include "cpu/quantile/selector.h"

#include <cmath>
#include <mutex>
#include <vector>

namespace evox_ops::cpu {
namespace {

// A longer line is shared among threads, and gets no buffer of its own length.
constexpr int64_t kMaxShortLength = int64_t{1} << 15;
constexpr int64_t kBlock = kStagedBytes / sizeof(double);
constexpr Interval kEverything{kLowest<double>, kHighest<double>};

DenseLine part_of(DenseLine line, int64_t begin, int64_t end) {
  return {line.data + begin * size_of(line.dtype), line.dtype, end - begin};
}

// How far the share of a sample's numbers that lie below a quantile strays, as a standard
// deviation.
double deviation(double share, int64_t sampled) {
  return std::sqrt(share * (1 - share) / static_cast<double>(sampled));
}

}  // namespace

Selector::Selector(DType dtype)
    : dtype_(selected_dtype(dtype)),
      loops_(EVOX_LOOP(quantile_loops)(dtype_)),
      reader_(dtype, dtype_) {}

Bracket Selector::bracket(DenseLine line, const Quantile& quantile) {
  if (line.length <= kFewNumbers) {
    const int64_t count =
        loops_.sample(few_.data(), converted(line), line.length, line.length, stream_);
    const QuantilePlace place = quantile.place(count);
    const Interval found = loops_.at_places(few_.data(), line.length, place.lower, place.upper());
    return {count, found.low, found.high};
  }
  size_t turn = 0;
  Interval range = likely_range(line, quantile.q);
  Census census = sift(kept_[turn], line, range);
  Bracket found{census.numbers, kNan<double>, kNan<double>};
  const QuantilePlace place = quantile.place(found.count);
  // Among the numbers of `line`. Once one is found, both stand for the other.
  int64_t lower = place.lower;
  int64_t upper = place.upper();
  const auto settle = [&](Interval numbers) {
    found.low = std::isnan(found.low) ? numbers.low : found.low;
    found.high = std::isnan(found.high) ? numbers.high : found.high;
    lower = std::isnan(found.low) ? lower : upper;
    upper = std::isnan(found.high) ? upper : lower;
    return !std::isnan(found.low) && !std::isnan(found.high);
  };
  while (found.count > 0 && !settle({census.end_at(lower, range), census.end_at(upper, range)})) {
    if (lower < census.below) {
      range = {kEverything.low, range.low};
    } else if (lower >= census.up_to_high) {
      range = {range.high, kEverything.high};
    } else {
      line = {kept_[turn].data(), dtype_, census.inside};
      turn = 1 - turn;
      lower -= census.up_to_low;
      upper -= census.up_to_low;
      if (line.length <= kFewNumbers) {
        settle(loops_.at_places(line.data, line.length, lower, upper));
        break;
      }
      range = likely_range(line, static_cast<double>(lower) / static_cast<double>(line.length - 1));
    }
    census = sift(kept_[turn], line, range);
  }
  return found;
}

std::array<int64_t, 2> Selector::locate(DenseLine line,
                                        const Bracket& bracket,
                                        QuantilePlace place) {
  const int64_t skipped = place.lower - sift(kept_[0], line, {bracket.low, bracket.low}).below;
  const int64_t lower = find(line, bracket.low, skipped);
  if (place.upper() == place.lower) {
    return {lower, lower};
  }
  const int64_t start = bracket.high == bracket.low ? lower + 1 : 0;
  return {lower, start + find(part_of(line, start, line.length), bracket.high, 0)};
}

// A miss costs only another pass, so the range is narrow. It has at least one of the numbers as an
// end, if the sample holds no NaN, and so each round makes progress.
Interval Selector::likely_range(DenseLine line, double share) {
  if (line.length > kMaxShortLength) {
    return likely_range_of_long(line, share);
  }
  const int64_t wanted = line.length > 32 * kFewNumbers ? kFewNumbers : kFewNumbers / 2;
  const int64_t count = loops_.sample(few_.data(), converted(line), line.length, wanted, stream_);
  const auto size = static_cast<double>(count);
  const double middle = share * size;
  const double margin = count > 0 ? 1.5 * size * deviation(share, count) + 0.5 : 0;
  const auto upper = static_cast<int64_t>(middle + margin);
  const Interval range = loops_.at_places(
      few_.data(), wanted, middle < margin ? -1 : static_cast<int64_t>(middle - margin), upper);
  return {range.low, upper < count ? range.high : kEverything.high};
}

// A miss would keep a large part of the line, so the range is wide.
Interval Selector::likely_range_of_long(DenseLine line, double share) {
  const int64_t wanted = smaller(line.length / 32, kMaxShortLength / 4);
  const Scratch memory(wanted * size_of(line.dtype));
  visit_size(size_of(line.dtype), [&]<class T>() {
    stream_.for_each(line.length, wanted, [&](int64_t i, int64_t position) {
      memory.data<T>()[i] = reinterpret_cast<const T*>(line.data)[position];
    });
  });
  const DenseLine sample{memory.data(), line.dtype, wanted};
  Selector selector(line.dtype);
  const int64_t count = selector.sift(selector.kept_[0], sample, {}).numbers;
  if (count == 0) {
    return kEverything;
  }
  const double margin = 4 * (deviation(share, count) + 1 / static_cast<double>(count));
  const auto number_at = [&](double q) { return selector.bracket(sample, {q}).low; };
  return {share > margin ? number_at(share - margin) : kEverything.low,
          share + margin < 1 ? number_at(share + margin) : kEverything.high};
}

Census Selector::sift(Scratch& kept, DenseLine line, Interval range) {
  if (line.length > kMaxShortLength) {
    return sift_long(kept, line, range);
  }
  return loops_.sift(kept.reserve(line.length * size_of(dtype_) + kFewBytes), converted(line),
                     line.length, range);
}

Census Selector::sift_long(Scratch& kept, DenseLine line, Interval range) const {
  const int64_t size = size_of(dtype_);
  Census all{};
  std::vector<std::vector<std::byte>> parts;
  std::mutex mutex;
  parallel_for(line.length, kGrainElements, [&](int64_t begin, int64_t end) {
    BlockReader reader(line.dtype, dtype_);
    const Scratch block(kBlock * size + kFewBytes);
    Census own{};
    std::vector<std::byte> inside;
    for (; begin < end; begin += kBlock) {
      const DenseLine part = part_of(line, begin, smaller(begin + kBlock, end));
      const Census census = loops_.sift(
          block.data(), reader.read(part.data, {0, 1}, {1, part.length}), part.length, range);
      own += census;
      inside.insert(inside.end(), block.data(), block.data() + census.inside * size);
    }
    const std::scoped_lock lock(mutex);
    all += own;
    parts.push_back(std::move(inside));
  });
  std::byte* next = kept.reserve(all.inside * size + kFewBytes);
  for (const std::vector<std::byte>& part : parts) {
    next = std::copy(part.begin(), part.end(), next);
  }
  return all;
}

// The position of the first element that equals the number, after some that do.
int64_t Selector::find(DenseLine line, double number, int64_t skipped) {
  for (int64_t begin = 0;; begin += kBlock) {
    const DenseLine part = part_of(line, begin, smaller(begin + kBlock, line.length));
    const int64_t position = loops_.find(converted(part), part.length, number, skipped);
    if (position < part.length) {
      return begin + position;
    }
  }
}

const std::byte* Selector::converted(DenseLine line) {
  return line.dtype == dtype_ ? line.data : reader_.read(line.data, {0, 1}, {1, line.length});
}

}  // namespace evox_ops::cpu
