// rank. A tile is a few neighbouring lines, so that strided ones share their cache lines. Short
// lines are placed side by side by counting, and long ones are sorted.

#include "cpu/sort/rank.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "core/sort/ties.h"
#include "cpu/base/staging.h"
#include "cpu/sort/line_sorter.h"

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

// Places the tiles of one thread. A row of a tile is a line.
class TilePlacer {
 public:
  TilePlacer(DType from, Steps from_steps, DType to, Steps to_steps, int64_t length)
      : from_(from),
        to_(to),
        from_steps_(from_steps),
        to_steps_(to_steps),
        length_(length),
        keys_{line_key(from, 1)},
        sorter_(keys_, length),
        reader_(from, from),
        from_float_(DType::kFloat32, to),
        copy_(EVOX_LOOP(copy_loop)(size_of(to))) {}

  void count(std::byte* target, const std::byte* source, int64_t lines) {
    const auto transposed = [](Steps steps) { return Steps{steps.column, steps.row}; };
    const Extent extent{length_, lines};
    const int64_t size = length_ * lines;
    auto* spare = order_.reserve<uint64_t>(size + kPlacedLines);
    auto* places = places_.reserve<float>(size);
    keys_[0].loops.place_columns(places, reader_.read(source, transposed(from_steps_), extent),
                                 extent, spare);
    copy_(target, transposed(to_steps_), from_float_.read(places_.data(), {0, 1}, {1, size}),
          {lines, 1}, extent);
  }

  void sort(std::byte* target, const std::byte* source, int64_t lines) {
    const Extent extent{lines, length_};
    const std::byte* elements = reader_.read(source, from_steps_, extent);
    const int64_t line_bytes = length_ * size_of(to_);
    std::byte* places = is_dense(to_steps_, extent) ? target : places_.reserve(lines * line_bytes);
    const std::span order(order_.reserve<int64_t>(length_), length_);
    for (int64_t line = 0; line < lines; ++line) {
      keys_[0].data = elements + line * length_ * size_of(from_);
      sorter_.sort(order.data());
      parallel_for(length_, kGrainElements, [&](int64_t begin, int64_t end) {
        scatter(places + line * line_bytes, order, begin, end);
      });
    }
    if (places != target) {
      copy_(target, to_steps_, places, {length_, 1}, extent);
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

  DType from_;
  DType to_;
  Steps from_steps_;
  Steps to_steps_;
  int64_t length_;
  std::vector<LineKey> keys_;
  LineSorter sorter_;
  BlockReader reader_;
  BlockReader from_float_;
  CopyLoop copy_;
  Scratch order_;
  Scratch places_;
};

}  // namespace

void rank(const Dims& sizes, size_t dim, const Input& input, const Output& out) {
  Layout others = make_layout(sizes, {&out.strides, &input.strides},
                              [&](size_t other) { return other != dim; });
  const Layout::Loop across = others.take();
  const int64_t length = sizes[dim];
  const bool counts =
      length <= kMaxCountedLength && across.size >= smaller(length, kPlacedLines) / 2;
  const int64_t tile_lines = counts ? kPlacedLines * larger<int64_t>(32 / length, 1)
                                    : std::clamp<int64_t>(4 * kGrainElements / length, 1, 16);
  const int64_t tiles_across = ceil_div(across.size, tile_lines);
  const auto place_tiles = [&](int64_t begin, int64_t end) {
    TilePlacer placer(input.dtype, {across.strides[1], input.strides[dim]}, out.dtype,
                      {across.strides[0], out.strides[dim]}, length);
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t first = tile % tiles_across * tile_lines;
      const auto offset = [&](size_t operand) {
        return others.offset(tile / tiles_across, operand) + first * across.strides[operand];
      };
      (placer.*(counts ? &TilePlacer::count : &TilePlacer::sort))(
          out.data + offset(0) * size_of(out.dtype), input.data + offset(1) * size_of(input.dtype),
          smaller(tile_lines, across.size - first));
    }
  };
  const int64_t tiles = tiles_across * others.count();
  for_lines(tiles, smaller(tile_lines, across.size) * length, place_tiles);
}

}  // namespace evox_ops::cpu
