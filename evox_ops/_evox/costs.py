"""Readies costs for arithmetic: in a dtype that can bear it, and without the failed evaluations.

One failure would make an ideal point or a range NaN or infinite, and with it every other score.
"""

import torch
from torch import Tensor

from .._ops.reduce import nanmin, reduce
from .branches import is_known_finite


def real_dtype(dtype: torch.dtype) -> torch.dtype:
    """float32, or float64 where that would round."""
    is_wide = dtype in (torch.float64, torch.int64, torch.int32)
    return torch.float64 if is_wide else torch.float32


def as_real(costs: Tensor) -> Tensor:
    """Differences wrap around in integers, and overflow or round in 16 bits."""
    dtype = real_dtype(costs.dtype)
    return costs if costs.dtype == dtype else costs.to(dtype)


def able_to_hold_nan(costs: Tensor) -> Tensor:
    """Promotion with a NaN would round large integers to float32."""
    return costs if costs.is_floating_point() else as_real(costs)


def nan_as_worst(costs: Tensor) -> Tensor:
    """Puts inf for NaN, which wins an `argmin` and is never beaten in a comparison."""
    return costs.nan_to_num(torch.inf, torch.inf, -torch.inf)


def has_succeeded(costs: Tensor) -> Tensor:
    """A mask of the rows."""
    return reduce(as_real(costs).abs(), "max", -1) < torch.inf


def blank_failures(costs: Tensor) -> Tensor:
    """Real costs with NaN in the failed rows, which our searches and `nanmin` skip."""
    costs = as_real(costs)
    if is_known_finite(costs):
        return costs
    # Only a finite number less itself is 0. This takes half the time of a mask.
    return costs + reduce(costs - costs, "sum", -1, keepdim=True)


def from_ideal(costs: Tensor) -> Tensor:
    """Moves the origin to the least value of each objective, and blanks the failed rows."""
    costs = blank_failures(costs)
    return costs - nanmin(costs, 0).values
