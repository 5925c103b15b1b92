// The gradient of picking rows.
#pragma once

#include "ops/base/checks.h"

namespace evox_ops::ops {

// Each term gives a share to a second pick, and the rest to its first. Both are contiguous.
struct SecondPicks {
  Tensor picks;
  Tensor shares;  // in the terms' dtype, or float32 if that is wider
};

// Whether a kernel adds these up. Only that takes second picks, and only for a width of 1.
bool has_pick_sum_kernel(const Tensor& terms, const Tensor& picks);

// From terms [n, width] and int64 picks [n] to [rows, width]: each row's total of the terms that
// pick it, added up in `dtype`. The pick -1 is dropped. Both fall into `items` equal parts, and
// each part of the picks names only its own rows.
Tensor sum_by_pick(const Tensor& terms,
                   const Tensor& picks,
                   const c10::SymInt& rows,
                   at::ScalarType dtype,
                   const c10::SymInt& items = 1,
                   const SecondPicks& second = {});

}  // namespace evox_ops::ops
