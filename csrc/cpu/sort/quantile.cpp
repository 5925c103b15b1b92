// The quantiles of reduce, by selection in linear time. Lines that fit the cache are bracketed side
// by side. A long or lone one takes a radix selection, which stores few of its keys.

#include <algorithm>
#include <array>
#include <mutex>
#include <span>
#include <vector>

#include "cpu/base/staging.h"
#include "cpu/sort/line_tiles.h"
#include "cpu/sort/quantile_loops.h"
#include "cpu/sort/statistics.h"

namespace evox_ops::cpu {
namespace {

// A tile of these fits the second cache.
constexpr int64_t kMaxBracketedLineBytes = int64_t{32} << 10U;

// Converting keeps the order, and rounds no more than the result will.
DType selected_dtype(DType dtype) {
  return dtype == DType::kFloat32 || size_of(dtype) <= 2 ? DType::kFloat32 : DType::kFloat64;
}

class QuantileWriter {
 public:
  QuantileWriter(const LineTiles& tiles, Quantile quantile)
      : tiles_(&tiles),
        quantile_(quantile),
        writer_(DType::kFloat64, tiles.target_dtype(), Amid::kScalars) {}

  void write(const LineTile& tile, const Bracket* brackets) {
    std::array<double, kBracketedLines> results{};
    for (int64_t line = 0; line < tile.lines; ++line) {
      results[line] = quantile_.of_slice(brackets[line], tiles_->length());
    }
    writer_.write(tile.target, tiles_->target_steps().row,
                  reinterpret_cast<const std::byte*>(results.data()), tile.lines);
  }

 private:
  const LineTiles* tiles_;
  Quantile quantile_;
  RunWriter writer_;
};

class SideBySide {
 public:
  SideBySide(const LineTiles& tiles, Quantile quantile)
      : tiles_(&tiles),
        quantile_(quantile),
        dtype_(selected_dtype(tiles.source_dtype())),
        loops_(EVOX_LOOP(quantile_loops)(dtype_)),
        reader_(tiles.source_dtype(), dtype_),
        keys_((tiles.length() + 1) * kBracketedLines * size_of(dtype_)),
        digits_((tiles.length() + kDigitRows) * kBracketedLines * int64_t{sizeof(int16_t)}),
        writer_(tiles, quantile) {}

  void operator()(const LineTile& tile) {
    const Extent extent{tiles_->length(), tile.lines};
    reader_.read_into(keys_.data(), tile.source, transposed(tiles_->source_steps()), extent);
    loops_.make_keys(keys_.data(), extent.rows * extent.columns);
    std::array<Bracket, kBracketedLines> brackets;  // NOLINT(*-member-init)
    loops_.bracket_columns(brackets.data(), keys_.data(), extent, quantile_,
                           digits_.data<int16_t>());
    writer_.write(tile, brackets.data());
  }

 private:
  const LineTiles* tiles_;
  Quantile quantile_;
  DType dtype_;
  QuantileLoops loops_;
  BlockReader reader_;
  Scratch keys_;
  Scratch digits_;
  QuantileWriter writer_;
};

// Histograms narrow the range of keys that holds the place, until few keys or one value are left.
template <class T>
class OneByOne {
 public:
  OneByOne(const LineTiles& tiles, Quantile quantile)
      : tiles_(&tiles),
        quantile_(quantile),
        loops_(EVOX_LOOP(quantile_loops)(selected_dtype(tiles.source_dtype()))),
        writer_(tiles, quantile) {}

  void operator()(const LineTile& tile) {
    line_ = tile.source;
    range_ = {0, kHighest<Key>, kLowest<Key>};
    const auto join = [](NumberRange& all, const NumberRange& part) {
      all = {all.count + part.count, smaller(all.lowest, part.lowest),
             larger(all.highest, part.highest)};
    };
    fold(range_, [&](NumberRange& all, Keys /*keys*/, NumberRange part) { join(all, part); }, join);
    const int64_t count = range_.count;
    place_ = quantile_.place(count).lower;
    while (range_.lowest < range_.highest && range_.count > larger<int64_t>(count / 64, 32)) {
      narrow();
    }
    const Bracket bracket = count > 0 ? bracket_in_range(count) : Bracket{};
    writer_.write(tile, &bracket);
  }

 private:
  using Key = Signed<T>;
  using Keys = std::span<Key>;
  using Distance = Unsigned<T>;

  // Each thread absorbs blocks of keys into a copy of `all`, which must start as the identity.
  template <class State, class Absorb, class Join>
  void fold(State& all, const Absorb& absorb, const Join& join) const {
    constexpr int64_t kBlock = kStagedBytes / sizeof(Key);
    const DType from = tiles_->source_dtype();
    const int64_t step = tiles_->source_steps().column;
    const State identity = all;
    std::mutex mutex;
    parallel_for(tiles_->length(), kGrainElements, [&](int64_t begin, int64_t end) {
      BlockReader reader(from, selected_dtype(from));
      std::array<Key, kBlock> keys;  // NOLINT(*-member-init)
      State part = identity;
      for (; begin < end; begin += kBlock) {
        const int64_t count = smaller(kBlock, end - begin);
        reader.read_into(reinterpret_cast<std::byte*>(keys.data()),
                         line_ + begin * step * size_of(from), {0, step}, {1, count});
        absorb(part, Keys(keys.data(), count), loops_.make_keys(keys.data(), count));
      }
      const std::scoped_lock lock(mutex);
      join(all, part);
    });
  }

  // Above the range's for a key outside it.
  static Distance distance(int64_t lowest, int64_t key) {
    return static_cast<Distance>(key) - static_cast<Distance>(lowest);
  }

  void narrow() {
    using Bins = std::vector<int64_t>;
    const int64_t lowest = range_.lowest;
    const Distance span = distance(lowest, range_.highest);
    const int shift = larger(bit_width(span) - smaller(bit_width(range_.count) - 1, 11), 0);
    // The last bins are for keys outside, and take turns so that no increment waits for another.
    const Distance outside = (span >> shift) + 1;
    Bins bins(outside + 8);
    fold(
        bins,
        [=](Bins& counts, Keys keys, NumberRange /*range*/) {
          for (size_t i = 0; i < keys.size(); ++i) {
            const Distance above = distance(lowest, keys[i]);
            ++counts[above <= span ? above >> shift : outside + i % 8];
          }
        },
        [](Bins& all, const Bins& part) {
          std::transform(all.begin(), all.end(), part.begin(), all.begin(), std::plus());
        });
    Distance bin = 0;
    for (; place_ >= bins[bin]; ++bin) {
      place_ -= bins[bin];
    }
    const Distance first = bin << shift;
    const Distance last = first + smaller<Distance>((Distance{1} << shift) - 1, span - first);
    const auto key_at = [&](Distance above) {
      return static_cast<Key>(static_cast<Distance>(lowest) + above);
    };
    range_ = {bins[bin], key_at(first), key_at(last)};
  }

  Bracket bracket_in_range(int64_t count) const {
    struct Found {
      std::vector<Key> inside;
      Key next = kHighest<Key>;
    } found;
    const bool is_tied = range_.lowest == range_.highest;
    fold(
        found,
        [&](Found& part, Keys keys, NumberRange /*range*/) {
          const int64_t size = std::ssize(keys);
          part.next = smaller(
              part.next, static_cast<Key>(loops_.least_above(keys.data(), size, range_.highest)));
          const int64_t kept = is_tied ? 0 : loops_.sift(keys.data(), size, range_);
          part.inside.insert(part.inside.end(), keys.begin(), keys.begin() + kept);
        },
        [](Found& all, const Found& part) {
          all.inside.insert(all.inside.end(), part.inside.begin(), part.inside.end());
          all.next = smaller(all.next, part.next);
        });
    const auto key_at = [&](int64_t place) {
      if (place == range_.count || is_tied) {
        return place == range_.count ? found.next : static_cast<Key>(range_.lowest);
      }
      std::ranges::nth_element(found.inside, found.inside.begin() + place);
      return found.inside[place];
    };
    return {count, number_of_key<T>(key_at(place_)), number_of_key<T>(key_at(place_ + 1))};
  }

  const LineTiles* tiles_;
  Quantile quantile_;
  QuantileLoops loops_;
  QuantileWriter writer_;
  const std::byte* line_ = nullptr;
  NumberRange range_{};
  int64_t place_ = 0;  // among the keys in the range
};

}  // namespace

void quantile(const QuantileCall& call) {
  const LineTiles tiles(call.sizes, call.dim, call.input, call.out);
  const DType dtype = selected_dtype(call.input.dtype);
  // A line by itself costs about as much as 200 elements more.
  const bool fills_lanes = tiles.width() * (1 + 200 / tiles.length()) >= kBracketedLines / 2;
  if (fills_lanes && tiles.length() * size_of(dtype) <= kMaxBracketedLineBytes) {
    tiles.run<SideBySide>(kBracketedLines, call.quantile);
  } else if (dtype == DType::kFloat32) {
    tiles.run<OneByOne<float>>(1, call.quantile);
  } else {
    tiles.run<OneByOne<double>>(1, call.quantile);
  }
}

}  // namespace evox_ops::cpu
