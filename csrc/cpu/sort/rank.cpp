// rank. Short lines are placed side by side by counting. Long ones are sorted, or if their elements
// have few bits, tallied.

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <vector>

#include "core/sort/ties.h"
#include "cpu/base/staging.h"
#include "cpu/sort/line_tiles.h"
#include "cpu/sort/statistics.h"

namespace evox_ops::cpu {
namespace {

// Counting takes this many steps an element. It then gains 1.9 times on sorting, or 1.3 for 64
// bits.
constexpr int64_t kMaxCountedLength = 128;
constexpr int64_t kBlockPlaces = 256;

// The places of `count` elements of a line, from position `begin` in its sorted order.
template <class T>
void place_block(
    double* places, const T* line, std::span<const int64_t> order, int64_t begin, int64_t count) {
  const auto key_at = [&](int64_t position) { return sort_key(line[order[position]]); };
  std::array<SortKey<T>, kBlockPlaces + 1> keys;  // NOLINT(*-member-init)
  std::array<int64_t, kBlockPlaces> firsts;       // NOLINT(*-member-init)
  std::array<T, kBlockPlaces> elements;           // NOLINT(*-member-init)
  for (int64_t i = 0; i < count; ++i) {
    elements[i] = line[order[begin + i]];
  }
  std::transform(elements.begin(), elements.begin() + count, keys.begin(), sort_key<T>);
  int64_t first = end_of_tie(key_at, begin, 0);
  int64_t last = end_of_tie(key_at, begin + count - 1, std::ssize(order) - 1);
  // Most blocks of floats have no tie, and then need no scan.
  int ties = 0;
  for (int64_t i = 1; i < count; ++i) {
    ties += keys[i] == keys[i - 1];
  }
  if (ties == 0 && last - first < count && !is_nan(elements[count - 1])) {
    for (int i = 0; i < count; ++i) {
      places[i] = static_cast<double>(begin + 1) + i;
    }
    return;
  }
  auto previous = keys[0];
  for (int64_t i = 0; i < count; ++i) {
    firsts[i] = first = keys[i] != previous ? begin + i : first;
    previous = keys[i];
  }
  keys[count] = previous;
  for (int64_t i = count; i-- > 0;) {
    last = keys[i] != keys[i + 1] ? begin + i : last;
    places[i] = is_key_of_nan<T>(keys[i]) ? kNan<double> : shared_place(firsts[i], last);
  }
}

class PlacesByCounting {
 public:
  explicit PlacesByCounting(const LineTiles& tiles)
      : tiles_(&tiles),
        reader_(tiles.source_dtype(), tiles.source_dtype()),
        converter_(DType::kFloat32, tiles.target_dtype()),
        place_(EVOX_LOOP(key_loops)(tiles.source_dtype()).place_columns),
        copy_(EVOX_LOOP(copy_loop)(size_of(tiles.target_dtype()))) {}

  void operator()(const LineTile& tile) {
    const Extent extent{tiles_->length(), tile.lines};
    const int64_t size = extent.rows * extent.columns;
    place_(places_.reserve<float>(size),
           reader_.read(tile.source, transposed(tiles_->source_steps()), extent), extent,
           spare_.reserve<uint64_t>(size + kPlacedLines));
    copy_(tile.target, transposed(tiles_->target_steps()),
          converter_.read(places_.data(), {0, 1}, {1, size}), {tile.lines, 1}, extent);
  }

 private:
  const LineTiles* tiles_;
  BlockReader reader_;
  BlockReader converter_;
  decltype(KeyLoops::place_columns) place_;
  CopyLoop copy_;
  Scratch places_;
  Scratch spare_;
};

// Hands a Placer each line of a tile, and of its result, as dense ones.
template <class Placer>
class PlacesByLine {
 public:
  explicit PlacesByLine(const LineTiles& tiles)
      : tiles_(&tiles), placer_(tiles), reader_(tiles.source_dtype(), tiles.source_dtype()) {}

  void operator()(const LineTile& tile) {
    const int64_t length = tiles_->length();
    const int64_t from_size = size_of(tiles_->source_dtype());
    const int64_t to_size = size_of(tiles_->target_dtype());
    const Extent extent{tile.lines, length};
    const std::byte* elements = reader_.read(tile.source, tiles_->source_steps(), extent);
    const bool is_direct = is_dense(tiles_->target_steps(), extent);
    std::byte* places = is_direct ? tile.target : places_.reserve(tile.lines * length * to_size);
    for (int64_t line = 0; line < tile.lines; ++line) {
      placer_.place(places + line * length * to_size, elements + line * length * from_size);
    }
    if (!is_direct) {
      EVOX_LOOP(copy_loop)(to_size)(tile.target, transposed(tiles_->target_steps()), places,
                                    {1, length}, {length, tile.lines});
    }
  }

 private:
  const LineTiles* tiles_;
  Placer placer_;
  BlockReader reader_;
  Scratch places_;
};

// An element's bits index a table, first of counts and then of places.
template <class Bits>
class Tally {
 public:
  static constexpr int64_t kValues = int64_t{kHighest<Bits>} + 1;

  explicit Tally(const LineTiles& tiles)
      : tiles_(&tiles), converter_(DType::kFloat64, tiles.target_dtype()) {
    const auto key_of = EVOX_LOOP(key_loops)(tiles.source_dtype()).key_of;
    std::iota(keys_.begin(), keys_.end(), Bits{0});
    for (Bits& key : keys_) {
      key = static_cast<Bits>(key_of(&key));
    }
  }

  void place(std::byte* target, const std::byte* line) {
    const std::span elements(reinterpret_cast<const Bits*>(line), tiles_->length());
    std::ranges::fill(starts_, 0);
    for (const Bits element : elements) {
      ++starts_[keys_[element] + 1];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    const int64_t nan_key = is_floating(tiles_->source_dtype()) ? kValues - 1 : kValues;
    std::ranges::transform(keys_, places_.begin(), [&](int64_t key) {
      return key == nan_key ? kNan<double> : shared_place(starts_[key], starts_[key + 1] - 1);
    });
    const std::byte* table =
        converter_.read(reinterpret_cast<const std::byte*>(places_.data()), {0, 1}, {1, kValues});
    visit_size(size_of(tiles_->target_dtype()), [&]<class T>() {
      parallel_for(tiles_->length(), kGrainElements, [&](int64_t begin, int64_t end) {
        std::transform(
            elements.begin() + begin, elements.begin() + end, reinterpret_cast<T*>(target) + begin,
            [places = reinterpret_cast<const T*>(table)](Bits element) { return places[element]; });
      });
    });
  }

 private:
  const LineTiles* tiles_;
  BlockReader converter_;
  std::vector<Bits> keys_ = std::vector<Bits>(kValues);
  std::vector<int64_t> starts_ = std::vector<int64_t>(kValues + 1);  // by key
  std::vector<double> places_ = std::vector<double>(kValues);
};

class Sort {
 public:
  explicit Sort(const LineTiles& tiles)
      : length_(tiles.length()),
        from_(tiles.source_dtype()),
        to_(tiles.target_dtype()),
        keys_{line_key(from_, 1)},
        sorter_(keys_, length_) {}

  void place(std::byte* target, const std::byte* line) {
    const std::span order(order_.reserve<int64_t>(length_), length_);
    keys_[0].data = line;
    sorter_.sort(order.data());
    parallel_for(length_, kGrainElements,
                 [&](int64_t begin, int64_t end) { scatter(target, order, begin, end); });
  }

 private:
  void scatter(std::byte* line, std::span<const int64_t> order, int64_t begin, int64_t end) const {
    std::array<double, kBlockPlaces> places;  // NOLINT(*-member-init)
    for (; begin < end; begin += kBlockPlaces) {
      const int64_t count = smaller(kBlockPlaces, end - begin);
      visit_stored(from_, [&]<class T>() {
        place_block(places.data(), reinterpret_cast<const T*>(keys_[0].data), order, begin, count);
      });
      visit_dtype(to_, [&]<class T>() {
        if constexpr (kIsFloat<T>) {
          for (int64_t i = 0; i < count; ++i) {
            reinterpret_cast<T*>(line)[order[begin + i]] = convert<T>(places[i]);
          }
        }
      });
    }
  }

  int64_t length_;
  DType from_;
  DType to_;
  std::vector<LineKey> keys_;
  LineSorter sorter_;
  Scratch order_;
};

}  // namespace

void rank(const Dims& sizes, size_t dim, const Input& input, const Output& out) {
  const LineTiles tiles(sizes, dim, input, out);
  const int64_t length = tiles.length();
  const int64_t size = size_of(input.dtype);
  const int64_t lines = std::clamp<int64_t>(4 * kGrainElements / length, 1, 16);
  if (length <= kMaxCountedLength && tiles.width() >= smaller(length, kPlacedLines) / 2) {
    tiles.run<PlacesByCounting>(kPlacedLines * larger<int64_t>(32 / length, 1));
  } else if (size == 1 && length >= Tally<uint8_t>::kValues) {
    tiles.run<PlacesByLine<Tally<uint8_t>>>(lines);
  } else if (size == 2 && length >= 2 * Tally<uint16_t>::kValues) {  // Its tables take 2 MB.
    tiles.run<PlacesByLine<Tally<uint16_t>>>(lines);
  } else {
    tiles.run<PlacesByLine<Sort>>(lines);
  }
}

}  // namespace evox_ops::cpu
