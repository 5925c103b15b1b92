// rank. Short lines are placed side by side by counting, and long ones are sorted.

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "core/sort/ties.h"
#include "cpu/base/staging.h"
#include "cpu/sort/line_tiles.h"
#include "cpu/sort/statistics.h"

namespace evox_ops::cpu {
namespace {

// Counting takes this many steps an element, and is then about level with sorting.
constexpr int64_t kMaxCountedLength = 96;
constexpr int64_t kBlockPlaces = 256;

// The places of `count` elements of a line, from position `begin` in its sorted order.
template <class T>
void place_block(
    double* places, const T* line, std::span<const int64_t> order, int64_t begin, int64_t count) {
  const auto key_at = [&](int64_t position) { return sort_key(line[order[position]]); };
  std::array<SortKey<T>, kBlockPlaces + 1> keys;  // NOLINT(*-member-init)
  std::array<int64_t, kBlockPlaces> firsts;       // NOLINT(*-member-init)
  int64_t first = end_of_tie(key_at, begin, 0);
  auto previous = key_at(begin);
  for (int64_t i = 0; i < count; ++i) {
    keys[i] = key_at(begin + i);
    firsts[i] = first = keys[i] != previous ? begin + i : first;
    previous = keys[i];
  }
  keys[count] = previous;
  int64_t last = end_of_tie(key_at, begin + count - 1, std::ssize(order) - 1);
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

class PlacesBySorting {
 public:
  explicit PlacesBySorting(const LineTiles& tiles)
      : tiles_(&tiles),
        from_(tiles.source_dtype()),
        to_(tiles.target_dtype()),
        keys_{line_key(from_, 1)},
        sorter_(keys_, tiles.length()),
        reader_(from_, from_) {}

  void operator()(const LineTile& tile) {
    const int64_t length = tiles_->length();
    const Extent extent{tile.lines, length};
    const std::byte* elements = reader_.read(tile.source, tiles_->source_steps(), extent);
    const bool is_direct = is_dense(tiles_->target_steps(), extent);
    std::byte* places =
        is_direct ? tile.target : places_.reserve(tile.lines * length * size_of(to_));
    const std::span order(order_.reserve<int64_t>(length), length);
    for (int64_t line = 0; line < tile.lines; ++line) {
      keys_[0].data = elements + line * length * size_of(from_);
      sorter_.sort(order.data());
      parallel_for(length, kGrainElements, [&](int64_t begin, int64_t end) {
        scatter(places + line * length * size_of(to_), order, begin, end);
      });
    }
    if (!is_direct) {
      EVOX_LOOP(copy_loop)(size_of(to_))(tile.target, tiles_->target_steps(), places, {length, 1},
                                         extent);
    }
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

  const LineTiles* tiles_;
  DType from_;
  DType to_;
  std::vector<LineKey> keys_;
  LineSorter sorter_;
  BlockReader reader_;
  Scratch order_;
  Scratch places_;
};

}  // namespace

void rank(const Dims& sizes, size_t dim, const Input& input, const Output& out) {
  const LineTiles tiles(sizes, dim, input, out);
  const int64_t length = tiles.length();
  if (length <= kMaxCountedLength && tiles.width() >= smaller(length, kPlacedLines) / 2) {
    tiles.run<PlacesByCounting>(kPlacedLines * larger<int64_t>(32 / length, 1));
  } else {
    tiles.run<PlacesBySorting>(std::clamp<int64_t>(4 * kGrainElements / length, 1, 16));
  }
}

}  // namespace evox_ops::cpu
