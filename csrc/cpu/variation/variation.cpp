// The engine of the variation operators. A tile is some whole rows of a set, or a part of one row.
// Its operands and random words are made dense in the cache, and one loop applies the formula.

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "core/variation/kernels.h"
#include "cpu/base/blocks.h"
#include "cpu/base/staging.h"
#include "cpu/variation/loops.h"
#include "cpu/variation/selection.h"
#include "cpu/variation/words.h"

namespace evox_ops::cpu {
namespace {

template <class Operand>
int64_t offset_of(const Operand& operand, const Tile& tile) {
  return tile.plane * operand.strides[0] + tile.row * operand.strides[1] +
         tile.column * operand.strides[2];
}

// An operand's tiles as dense elements. One that repeats, as bounds do, is made once.
class OperandReader {
 public:
  OperandReader(const Input& input, DType dtype) : input_(&input), reader_(input.dtype, dtype) {}

  // Returns false if the last tile serves for this one.
  bool advance(const Tile& tile) {
    const std::byte* source = input_->address() + offset_of(*input_, tile) * size_of(input_->dtype);
    // Tiles with several rows all have the same columns, so a smaller tile is a prefix.
    if (source == last_source_ && tile.size() <= last_size_) {
      return false;
    }
    last_source_ = source;
    last_size_ = tile.size();
    last_tile_ = reader_.read(source, {input_->strides[1], input_->strides[2]}, tile.extent);
    return true;
  }

  const std::byte* tile() const {
    return last_tile_;
  }

 private:
  const Input* input_;
  BlockReader reader_;
  const std::byte* last_source_ = nullptr;
  int64_t last_size_ = 0;
  const std::byte* last_tile_ = nullptr;
};

// The rows that a tile's donors name, as one dense tile for each donor.
class DonorReader {
 public:
  DonorReader(const VariationCall& call, DType dtype)
      : call_(&call),
        element_size_(size_of(dtype)),
        reader_(call.operands[0].dtype, dtype),
        tiles_(call.donor_count) {}

  // Null if a donor is no row.
  const std::byte* const* read(const Tile& tile) {
    const Input& x = call_->operands[0];
    const Input& donors = call_->donors;
    const bool is_plain = !reader_.converts() && x.strides[2] == 1;
    const int64_t row_bytes = tile.extent.columns * element_size_;
    const int64_t row_step = x.strides[1] * size_of(x.dtype);
    const std::byte* first_row =
        x.data + offset_of(x, {tile.plane, 0, tile.column, {}}) * size_of(x.dtype);
    const int64_t* numbers = reinterpret_cast<const int64_t*>(donors.data) +
                             offset_of(donors, {tile.plane, tile.row, 0, {}});
    std::byte* target = copies_.reserve(call_->donor_count * tile.extent.rows * row_bytes);
    for (int64_t j = 0; j < call_->donor_count; ++j) {
      tiles_[j] = target;
      for (int64_t i = 0; i < tile.extent.rows; ++i, target += row_bytes) {
        const int64_t row = numbers[i * donors.strides[1] + j * donors.strides[2]];
        if (row < 0 || row >= call_->rows) {
          return nullptr;
        }
        const std::byte* source = first_row + row * row_step;
        if (!is_plain) {
          reader_.read_into(target, source, {0, x.strides[2]}, {1, tile.extent.columns});
        } else if (tile.extent.rows > 1) {
          memcpy(target, source, row_bytes);
        } else {
          tiles_[j] = source;
        }
      }
    }
    return tiles_.data();
  }

 private:
  const VariationCall* call_;
  int64_t element_size_;
  BlockReader reader_;
  std::vector<const std::byte*> tiles_;
  Scratch copies_;
};

struct Needs {
  int operands;
  int results;
  unsigned checked;
};

// Varies the tiles of one thread.
class Breeder {
 public:
  explicit Breeder(const VariationCall& call)
      : call_(&call),
        stored_(call.results[0].dtype),
        computed_(arithmetic_dtype(stored_)),
        needs_(visit_variation(call.variation,
                               stored_,
                               []<class Formula, class T>() {
                                 return Needs{Formula::kOperands, Formula::kResults,
                                              Formula::kChecked};
                               })),
        loops_(EVOX_LOOP(gene_loops)(call.variation, stored_)),
        donors_(call, computed_),
        writer_(computed_, stored_) {
    operands_.reserve(needs_.operands);
    for (int k = 0; k < needs_.operands; ++k) {
      operands_.emplace_back(call.operands[k], computed_);
    }
  }

  // Returns whether the tile's values were all valid.
  bool vary(const Tile& tile) {
    GeneTile genes{};
    genes.count = tile.size();
    genes.first = tile.row * call_->columns + tile.column;
    genes.row_length = call_->columns;
    genes.stream = stream_of(call_->sets, tile.plane, call_->rows * call_->columns);
    if (call_->donor_count > 0) {
      genes.donor_count = call_->donor_count;
      genes.donors = donors_.read(tile);
      if (genes.donors == nullptr) {
        return false;
      }
      genes.marks = mark(tile, genes.stream);
    }
    unsigned changed = 0;
    for (int k = 0; k < needs_.operands; ++k) {
      changed |= operands_[k].advance(tile) ? 1U << k : 0;
      genes.operands[k] = operands_[k].tile();
    }
    if ((changed & needs_.checked) != 0 && !loops_.accepts(genes)) {
      return false;
    }
    genes.words = words_.draw(genes.stream, kGeneStream, genes.first, genes.count);
    const bool is_narrowed = stored_ != computed_;
    for (int k = 0; k < needs_.results; ++k) {
      genes.results[k] =
          is_narrowed ? wide_results_[k].reserve(genes.count * size_of(computed_)) : place(k, tile);
    }
    loops_.apply(genes);
    for (int k = 0; is_narrowed && k < needs_.results; ++k) {
      writer_.write(place(k, tile), 1, genes.results[k], genes.count);
    }
    return true;
  }

 private:
  std::byte* place(int result, const Tile& tile) const {
    const Output& out = call_->results[result];
    return out.data + offset_of(out, tile) * size_of(stored_);
  }

  const uint32_t* mark(const Tile& tile, SetStream stream) {
    auto* marks = marks_.reserve<uint32_t>(tile.size());
    std::fill_n(marks, tile.size(), 0);
    for (int64_t i = 0; i < tile.extent.rows; ++i) {
      const int64_t column = stream.marked_column(tile.row + i, call_->columns) - tile.column;
      if (column >= 0 && column < tile.extent.columns) {
        marks[i * tile.extent.columns + column] = 1;
      }
    }
    return marks;
  }

  const VariationCall* call_;
  DType stored_;
  DType computed_;
  Needs needs_;
  GeneLoops loops_;
  std::vector<OperandReader> operands_;
  DonorReader donors_;
  Words words_;
  Scratch marks_;
  std::array<Scratch, 2> wide_results_;
  RunWriter writer_;
};

bool vary(const VariationCall& call) {
  const Extent full{std::clamp<int64_t>(kTileGenes / call.columns, 1, call.rows),
                    smaller(call.columns, kTileGenes)};
  const int64_t per_row = ceil_div(call.columns, full.columns);
  const int64_t per_set = per_row * ceil_div(call.rows, full.rows);
  // A gene costs about four cheap operations.
  const int64_t grain = ceil_div(kGrainElements, 4 * full.rows * full.columns);
  std::atomic<bool> is_valid = true;
  parallel_for(call.sets.count * per_set, grain, [&](int64_t begin, int64_t end) {
    Breeder breeder(call);
    for (int64_t i = begin; i < end; ++i) {
      Tile tile{i / per_set, i % per_set / per_row * full.rows, i % per_row * full.columns, {}};
      tile.extent = {smaller(full.rows, call.rows - tile.row),
                     smaller(full.columns, call.columns - tile.column)};
      if (!breeder.vary(tile)) {
        is_valid = false;
        return;
      }
    }
  });
  return is_valid;
}

}  // namespace
}  // namespace evox_ops::cpu

const evox_ops::VariationKernels evox_ops::VariationKernels::kCpu{cpu::vary, cpu::take_rows,
                                                                  cpu::tournament, cpu::contest};
