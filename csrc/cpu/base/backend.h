#pragma once

#include "core/base/backend.h"

namespace evox_ops::cpu {

// Each family's methods are in the file of its name.
class CpuBackend final : public Backend {
 public:
  void select(Selection selection,
              const Dims& sizes,
              const std::vector<Input>& operands,
              const Output& out) const override;
  void choose(const Dims& sizes,
              const Input& label,
              const std::vector<Input>& values,
              const Output& out) const override;
  void reduce(const ReduceCall& call) const override;
  void lexsort(const Dims& sizes,
               size_t dim,
               const std::vector<Input>& keys,
               const Output& out) const override;
  std::optional<Bounds> randint(const RandomCall& call) const override;
  void reduce_window(const WindowCall& call) const override;
  void window_product(const ProductCall& call) const override;
  void non_dominate_rank(const ParetoCall& call, const RankOptions& options) const override;
  void crowding_distance(const ParetoCall& call, const Input& mask) const override;
};

}  // namespace evox_ops::cpu
