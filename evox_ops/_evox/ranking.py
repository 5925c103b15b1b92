"""Ranking, as the patched algorithms call it."""

from torch import Tensor

from .._ops import pareto
from .._ops.sort import lexsort
from .costs import blank_failures
from .fused import first_front, take_rows


def non_dominate_rank(x: Tensor) -> Tensor:
    """`evox_ops.non_dominate_rank` with `nan_last`, so that a NaN never displaces a number."""
    return pareto.non_dominate_rank(x, nan_last=True)


def constrained_rank(x: Tensor, cv: Tensor | None = None) -> Tensor:
    """EvoMO's `non_dominate_rank`, whose `cv` may have a column for each constraint."""
    if cv is not None and cv.dim() == 2:
        cv = cv.sum(1)
    return pareto.non_dominate_rank(x, cv, nan_last=True)


def rank_for_selection(f: Tensor, topk: int, cv: Tensor | None = None) -> Tensor:
    """Also ranks the fronts after the best `topk` points, which EvoMO skips and never reads."""
    return constrained_rank(f, cv)


def rank_failures_last(x: Tensor, cv: Tensor | None = None) -> Tensor:
    """For RVEAa, which keeps only the first front, and measures its angles."""
    return constrained_rank(blank_failures(x), cv)


def last_rank_among_best(rank: Tensor, count: int) -> Tensor:
    """The front that a selection of `count` points ends in."""
    return take_rows([rank], lexsort([rank])[count - 1])


def is_on_front(costs: Tensor) -> Tensor:
    """A mask of the rows without a NaN that nothing dominates."""
    return first_front(costs) & ~costs.isnan().any(-1)


def get_pareto_front(f: Tensor) -> Tensor:
    return f[is_on_front(f)]
