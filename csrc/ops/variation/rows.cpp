// How a generation keeps its survivors, for the patch. _take_rows is `torch.cat(parts)[rows]`,
// without the joined populations, which would be its largest tensor. _keep_better replaces each
// point that its trial beats.

#include <ATen/ops/cat.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "core/variation/kernels.h"
#include "ops/base/promotion.h"
#include "ops/base/registration.h"
#include "ops/base/tensors.h"

namespace evox_ops::ops {
namespace {

constexpr Name kTakeRows = "_take_rows";

at::ScalarType promoted_dtype(at::TensorList parts) {
  at::ScalarType dtype = parts[0].scalar_type();
  for (const Tensor& part : parts) {
    dtype = at::promoteTypes(dtype, part.scalar_type());
  }
  return dtype;
}

c10::SymInt total_rows(at::TensorList parts) {
  c10::SymInt total = 0;
  for (const Tensor& part : parts) {
    total += part.sym_size(0);
  }
  return total;
}

// Returns the result's shape.
at::SymDimVector check_take_rows(at::TensorList parts, const Tensor& rows) {
  EVOX_CHECK(ValueError, !parts.empty() && parts.size() <= kMaxParts, kTakeRows, "parts has ",
             parts.size(), " items, expected 1 to ", kMaxParts);
  check_tensor(kTakeRows, {"rows"}, rows);
  check_dtype(kTakeRows, {"rows"}, rows, at::kLong);
  at::SymDimVector shape;
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    check_tensor(kTakeRows, {"parts", i}, parts[i]);
    EVOX_CHECK(ValueError, parts[i].dim() > 0, kTakeRows, "parts[", i, "] is 0-d, expected rows");
    shape = at::SymDimVector(parts[0].sym_sizes());
    shape[0] = parts[i].sym_size(0);
    check_like(kTakeRows, {"parts", i}, parts[i], {"parts", 0}, shape, parts[0].device());
  }
  EVOX_CHECK(Error, rows.is_cpu() || rows.device() == parts[0].device(), kTakeRows,
             "rows is on device ", rows.device(), ", expected ", parts[0].device());
  shape.erase(shape.begin());
  shape.insert(shape.begin(), rows.sym_sizes().begin(), rows.sym_sizes().end());
  check_fits_memory(kTakeRows, shape, promoted_dtype(parts));
  return shape;
}

Tensor dense_as(const Tensor& tensor, at::ScalarType dtype) {
  return as_contiguous(tensor.scalar_type() == dtype ? tensor : tensor.to(dtype));
}

// For a call whose rows no kernel of ours will look up.
void check_rows_exist(at::TensorList parts, const Tensor& rows) {
  const c10::SymInt total = total_rows(parts);
  EVOX_CHECK_SYM(total.sym_gt(0) | rows.sym_numel().sym_eq(0), kTakeRows,
                 "parts has no rows, expected at least one to take");
  if (const auto count = total.maybe_as_int(); count && is_plain_cpu(rows) && rows.numel() > 0) {
    const auto least = without_repeats(rows).min().item<int64_t>();
    const auto most = without_repeats(rows).max().item<int64_t>();
    EVOX_CHECK(IndexError, least >= -*count && most < *count, kTakeRows, "rows has values from ",
               least, " to ", most, ", expected ", -*count, " to ", *count - 1);
  }
}

// Inductor's CPU code would write the joined parts out, but makes one pass of this.
Tensor take_from_each(at::TensorList parts, const Tensor& rows) {
  at::SymDimVector column(rows.sym_sizes());
  column.append(parts[0].dim() - 1, 1);
  Tensor rest = rows.add(rows.lt(0).mul(total_rows(parts)));
  Tensor taken;
  for (const Tensor& part : parts) {
    const Tensor own = part.index({rest.clamp(0, part.sym_size(0) - 1)});
    taken = taken.defined() ? own.where(rest.ge(0).reshape_symint(column), taken) : own;
    rest = rest.sub(part.sym_size(0));
  }
  return taken;
}

Tensor take_by_composite(at::TensorList parts, const Tensor& rows) {
  check_take_rows(parts, rows);
  check_rows_exist(parts, rows);
  if (parts.size() == 1) {
    return parts[0].index({rows});
  }
  const auto has_rows = [](const Tensor& part) {
    return TORCH_GUARD_OR_FALSE(part.sym_size(0).sym_gt(0));
  };
  const bool fuses = is_captured(parts[0]) && std::ranges::all_of(parts, has_rows);
  return fuses ? take_from_each(parts, rows) : at::cat(parts).index({rows});
}

Tensor take_by_kernel(at::TensorList parts, const Tensor& rows) {
  const at::SymDimVector shape = check_take_rows(parts, rows);
  const at::ScalarType dtype = promoted_dtype(parts);
  Tensor out = allocate_result(kTakeRows, shape, parts[0].options().dtype(dtype));
  if (!needs_values(out)) {
    check_rows_exist(parts, rows);
    return out;
  }
  const Tensor numbers =
      as_contiguous(rows.device() == out.device() ? rows : rows.to(out.device()));
  TakeCall call{{},
                {},
                out.numel() / rows.numel() * out.element_size(),
                out.element_size(),
                numbers.const_data_ptr<int64_t>(),
                rows.numel(),
                as_output(out).data};
  std::array<Tensor, kMaxParts> dense;
  for (size_t i = 0; i < kMaxParts; ++i) {
    call.starts[i + 1] = call.starts[i];
    if (i < parts.size()) {
      dense[i] = dense_as(parts[i], dtype);
      call.parts[i] = static_cast<const std::byte*>(dense[i].const_data_ptr());
      call.starts[i + 1] += dense[i].size(0);
    }
  }
  const bool are_rows = OnDevice<VariationKernels>(kTakeRows, out.device())->take_rows(call);
  EVOX_CHECK(IndexError, are_rows, kTakeRows, "rows has values from ", rows.min().item(), " to ",
             rows.max().item(), ", expected ", -call.starts[kMaxParts], " to ",
             call.starts[kMaxParts] - 1);
  return out;
}

constexpr Name kKeepBetter = "_keep_better";

// The points, their costs, and whether each was replaced.
using Kept = std::tuple<Tensor, Tensor, Tensor>;

void check_keep_better(const Tensor& points,
                       const Tensor& costs,
                       const Tensor& trials,
                       const Tensor& trial_costs) {
  check_tensor(kKeepBetter, {"points"}, points);
  EVOX_CHECK(ValueError, points.dim() == 2, kKeepBetter, "points has shape ", points.sym_sizes(),
             ", expected [n, d]");
  check_like(kKeepBetter, {"trials"}, trials, {"points"}, points.sym_sizes(), points.device());
  for (const auto& [name, given] : {std::pair("costs", &costs), {"trial_costs", &trial_costs}}) {
    check_like(kKeepBetter, {name}, *given, {"the rows of points"}, points.sym_sizes().slice(0, 1),
               points.device());
  }
}

Kept keep_by_composite(const Tensor& points,
                       const Tensor& costs,
                       const Tensor& trials,
                       const Tensor& trial_costs) {
  check_keep_better(points, costs, trials, trial_costs);
  const Tensor has_won = trial_costs.lt(costs);
  return {trials.where(has_won.unsqueeze(1), points), trial_costs.where(has_won, costs), has_won};
}

Kept keep_by_kernel(const Tensor& points,
                    const Tensor& costs,
                    const Tensor& trials,
                    const Tensor& trial_costs) {
  check_keep_better(points, costs, trials, trial_costs);
  const at::ScalarType dtype = at::promoteTypes(costs.scalar_type(), trial_costs.scalar_type());
  const auto per_point = [&](at::ScalarType of) {
    return allocate(kKeepBetter, costs.sizes(), costs.options().dtype(of));
  };
  const Tensor kept = per_point(dtype);
  const Tensor has_won = per_point(at::kBool);
  const Tensor rows = per_point(at::kLong);
  if (needs_values(kept)) {
    const Tensor old_costs = dense_as(with_plain_bools(costs), dtype);
    const Tensor new_costs = dense_as(with_plain_bools(trial_costs), dtype);
    OnDevice<VariationKernels>(kKeepBetter, kept.device())
        ->contest({kept.numel(), as_input(kept).dtype, old_costs.const_data_ptr(),
                   new_costs.const_data_ptr(), kept.mutable_data_ptr(),
                   has_won.mutable_data_ptr<bool>(), rows.mutable_data_ptr<int64_t>()});
  }
  return {take_by_kernel({points, trials}, rows), kept, has_won};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(evox_ops, library) {
  Operator(library, "_take_rows(Tensor[] parts, Tensor rows) -> Tensor")
      .composite(TORCH_FN(take_by_composite))
      .kernel(TORCH_FN(take_by_kernel))
      .batched_by_composite();
  Operator(library,
           "_keep_better(Tensor points, Tensor costs, Tensor trials, Tensor trial_costs) -> "
           "(Tensor, Tensor, Tensor)")
      .composite(TORCH_FN(keep_by_composite))
      .kernel(TORCH_FN(keep_by_kernel))
      .batched_by_composite();
}

}  // namespace evox_ops::ops
