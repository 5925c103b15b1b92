"""Ranking, as the patched algorithms call it."""

from torch import Tensor

from .._ops import pareto


def non_dominate_rank(x: Tensor) -> Tensor:
    """`evox_ops.non_dominate_rank` with `nan_last`, so that a NaN never displaces a number."""
    return pareto.non_dominate_rank(x, nan_last=True)
