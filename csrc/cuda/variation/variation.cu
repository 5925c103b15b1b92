// The engine of the variation operators, and tournament. A thread serves the genes, or the rounds,
// of one Philox block. The seeds stay on the device.

#include <algorithm>

#include "core/variation/kernels.h"
#include "core/variation/streams.h"
#include "cuda/base/indexing.h"

namespace evox_ops::cuda {
namespace {

// Finds a thread's set, and its block within that.
class SetBlocks {
 public:
  struct Place {
    int64_t set;
    int64_t block;
    SetStream stream;

    EVOX_INLINE PhiloxBlock<uint64_t> bits(uint32_t number) const {
      return stream.bits(block, number);
    }
  };

  SetBlocks(const Sets& sets, int64_t words)
      : seeds_(sets.seeds), per_seed_(sets.per_seed), per_set_(ceil_div(words, kWordsPerBlock)) {}

  int64_t per_set() const {
    return per_set_.value();
  }

  EVOX_INLINE Place locate(int64_t index) const {
    const Divisor::Result split = per_set_.divide(index);
    const Divisor::Result draw = per_seed_.divide(split.quotient);
    return {split.quotient,
            split.remainder,
            {seeds_[draw.quotient], draw.remainder * per_set_.value()}};
  }

 private:
  const uint64_t* seeds_;
  Divisor per_seed_;
  Divisor per_set_;
};

// An operand with three strides.
struct Strided {
  const std::byte* data;
  Bits128 constant;
  int64_t strides[3];
  DType dtype;

  static Strided of(const Input& input) {
    Strided operand{input.data, input.constant, {}, input.dtype};
    std::copy(input.strides.begin(), input.strides.end(), operand.strides);
    return operand;
  }

  EVOX_INLINE int64_t offset(int64_t set, int64_t row, int64_t column) const {
    return set * strides[0] + row * strides[1] + column * strides[2];
  }

  // A constant has T's own dtype.
  template <class T>
  EVOX_INLINE T at(int64_t set, int64_t row, int64_t column) const {
    return data == nullptr ? load<T>(&constant) : get<T>(data, dtype, offset(set, row, column));
  }
};

template <class Formula, class T>
struct Vary {
  SetBlocks blocks;
  int64_t rows;
  Divisor columns;
  Strided operands[Formula::kOperands]{};
  Strided donors{};
  int64_t donor_count{};
  std::byte* results[Formula::kResults]{};
  int64_t set_step{};
  DType dtype{};

  // One gene, as core/variation/formulas.h wants it.
  struct Gene {
    const Vary* call;
    int64_t set;
    SetStream stream;
    int64_t number;
    int64_t row;
    int64_t column;
    int64_t marked_column = 0;
    T values[Formula::kOperands]{};
    uint32_t bits = 0;

    EVOX_INLINE T operator[](int operand) const {
      return values[operand];
    }
    EVOX_INLINE int64_t row_length() const {
      return call->columns.value();
    }
    EVOX_INLINE uint32_t word() const {
      return bits;
    }
    EVOX_INLINE uint32_t rare_word(bool /*mask*/) const {
      return static_cast<uint32_t>(stream.rare_bits(number));
    }
    EVOX_INLINE bool is_any(bool mask) const {
      return mask;
    }
    EVOX_INLINE void require(bool holds) const {
      if (!holds) {
        device_assert_failed(
            "evox_ops: a variation operator got a bad value, expected lb <= ub, probabilities in "
            "[0, 1], finite indices that are not negative, and donors that are rows of x");
      }
    }
    EVOX_INLINE int64_t donor_count() const {
      return call->donor_count;
    }
    EVOX_INLINE T donor(int64_t which) const {
      const int64_t other =
          reinterpret_cast<const int64_t*>(call->donors.data)[call->donors.offset(set, row, which)];
      const bool is_row = other >= 0 && other < call->rows;
      require(is_row);
      return call->operands[0].template at<T>(set, is_row ? other : 0, column);
    }
    EVOX_INLINE bool is_marked() const {
      return column == marked_column;
    }
    EVOX_INLINE void put(int result, T value) const {
      cuda::put(call->results[result], call->dtype, set * call->set_step + number, value);
    }
  };

  EVOX_INLINE void operator()(int64_t index) const {
    const SetBlocks::Place place = blocks.locate(index);
    const PhiloxBlock<uint64_t> bits = place.bits(kGeneStream);
    const int64_t first = place.block * kWordsPerBlock;
    const Divisor::Result start = columns.divide(first);
    Gene gene{this, place.set, place.stream, first, start.quotient, start.remainder};
    EVOX_NO_UNROLL
    for (int i = 0; i < kWordsPerBlock && gene.row < rows; ++i, ++gene.number) {
      if (Formula::kHasDonors && (i == 0 || gene.column == 0)) {
        gene.marked_column = gene.stream.marked_column(gene.row, columns.value());
      }
      EVOX_UNROLL
      for (int k = 0; k < Formula::kOperands; ++k) {
        gene.values[k] = operands[k].template at<T>(gene.set, gene.row, gene.column);
      }
      const uint64_t pair = i < 2 ? bits.first : bits.second;
      gene.bits = static_cast<uint32_t>(i % 2 == 0 ? pair : pair >> 32U);
      gene.require(Formula::accepts(gene));
      Formula::template apply<T>(gene);
      if (++gene.column == columns.value()) {
        gene.column = 0;
        ++gene.row;
      }
    }
  }
};

template <class Formula, class T>
void launch_formula(const VariationCall& call) {
  Vary<Formula, T> kernel{SetBlocks(call.sets, call.rows * call.columns), call.rows,
                          Divisor(call.columns)};
  std::transform(call.operands.begin(), call.operands.begin() + Formula::kOperands, kernel.operands,
                 Strided::of);
  kernel.donors = Strided::of(call.donors);
  kernel.donor_count = call.donor_count;
  for (int k = 0; k < Formula::kResults; ++k) {
    kernel.results[k] = call.results[k].data;
  }
  kernel.set_step = call.results[0].strides[0];
  kernel.dtype = call.results[0].dtype;
  launch(call.sets.count * kernel.blocks.per_set(), kernel);
}

bool vary(const VariationCall& call) {
  visit_variation(call.variation, call.results[0].dtype,
                  [&]<class Formula, class T>() { launch_formula<Formula, T>(call); });
  return true;
}

struct Play {
  SetBlocks blocks;
  int64_t rows;
  int64_t round_count;
  int64_t size;
  bool ties_by_row;
  int64_t* winners;
  int key_count;
  Strided keys[kMaxTournamentKeys]{};

  EVOX_INLINE void operator()(int64_t index) const {
    const SetBlocks::Place place = blocks.locate(index);
    int64_t even = 0;
    int64_t odd = 0;
    for (int64_t turn = 0; turn < size; ++turn) {
      const PhiloxBlock<uint64_t> bits = place.bits(static_cast<uint32_t>(turn));
      const int64_t first = entrant_of(bits.first, rows);
      const int64_t second = entrant_of(bits.second, rows);
      even = turn == 0 ? first : duel(place.set, first, even);
      odd = turn == 0 ? second : duel(place.set, second, odd);
    }
    int64_t* pair = winners + place.set * round_count + 2 * place.block;
    pair[0] = even;
    if (2 * place.block + 1 < round_count) {
      pair[1] = odd;
    }
  }

  EVOX_INLINE int64_t duel(int64_t set, int64_t entrant, int64_t holder) const {
    int verdict = 0;
    for (int k = 0; k < key_count && verdict == 0; ++k) {
      const Strided& key = keys[k];
      verdict = visit_stored(key.dtype, [&]<class T>() {
        const auto* values = reinterpret_cast<const T*>(key.data);
        return compare_keys(values[key.offset(set, entrant, 0)],
                            values[key.offset(set, holder, 0)]);
      });
    }
    return winner_of(entrant, holder, verdict, ties_by_row);
  }
};

void tournament(const TournamentCall& call) {
  Play kernel{SetBlocks(call.sets, 2 * call.rounds),
              call.rows,
              call.rounds,
              call.size,
              call.ties_by_row,
              call.winners,
              static_cast<int>(call.keys.size())};
  std::transform(call.keys.begin(), call.keys.end(), kernel.keys, Strided::of);
  launch(call.sets.count * kernel.blocks.per_set(), kernel);
}

template <class T>
struct Take {
  TakeCall call;
  Divisor columns;

  EVOX_INLINE void operator()(int64_t index) const {
    const Divisor::Result place = columns.divide(index);
    if (const std::byte* row = call.find(call.rows[place.quotient])) {
      reinterpret_cast<T*>(call.out)[index] = reinterpret_cast<const T*>(row)[place.remainder];
    } else {
      device_assert_failed("evox_ops._take_rows: expected rows within the parts");
    }
  }
};

bool take_rows(const TakeCall& call) {
  const int64_t columns = call.row_bytes / call.element_bytes;
  visit_size(call.element_bytes,
             [&]<class T>() { launch(call.count * columns, Take<T>{call, Divisor(columns)}); });
  return true;
}

template <class T>
struct Settle {
  ContestCall call;

  EVOX_INLINE void operator()(int64_t index) const {
    call.settle<T>(index);
  }
};

void contest(const ContestCall& call) {
  visit_dtype(call.dtype, [&]<class T>() { launch(call.count, Settle<T>{call}); });
}

}  // namespace
}  // namespace evox_ops::cuda

const evox_ops::VariationKernels evox_ops::VariationKernels::EVOX_CUDA_TABLE{
    cuda::vary, cuda::take_rows, cuda::tournament, cuda::contest};
