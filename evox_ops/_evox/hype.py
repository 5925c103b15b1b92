"""HypE (Bader and Zitzler, 2011), with no matrix of samples by points."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._ops.elementwise import switch
from .._ops.reduce import nanmax, nanmin
from .._ops.search import dominance_sum
from .branches import may_hold
from .costs import blank_failures

_SCREENING_DIVISOR = 8


def init_step(self: Any) -> None:
    self.fit = self.evaluate(self.pop)
    self.ref = _reference_point(self.fit, self.ref)


def step(theirs: Callable[..., None], self: Any) -> None:
    """The reference point stays once it has been set by a population without failures."""
    is_unsettled = ~self.fit.isfinite().all()
    theirs(self)
    if may_hold(is_unsettled):
        self.ref = torch.where(is_unsettled, _reference_point(self.fit, self.ref), self.ref)


def _reference_point(fit: Tensor, default: Tensor) -> Tensor:
    """Both libraries take 1.2 times the worst cost, which lies beyond it only if that is positive.

    So if a cost is negative, each objective goes beyond its worst by a fifth of its range.
    """
    costs = blank_failures(fit)
    best, worst = nanmin(costs, 0).values, nanmax(costs, 0).values
    point = torch.where(best.min() >= 0, worst.max() * 1.2, worst + (worst - best) / 5)
    point = point.where(point > worst, worst + worst.abs().clamp(min=1) / 5)
    return point.where(point.isfinite(), default)


def cal_hv(fit: Tensor, ref: Tensor, pop_size: int | Tensor, n_sample: int) -> Tensor:
    """The volume that each point can expect to take with it, if `pop_size` points are removed."""
    costs = blank_failures(fit)
    corner = nanmin(costs, 0).values
    sides = (ref - corner).nan_to_num(0, 0, 0)  # The box is empty if every evaluation failed.
    samples = torch.rand(n_sample, fit.shape[1], device=fit.device) * sides + corner
    shares = _shares(fit.shape[0], pop_size, samples)
    if isinstance(pop_size, int) and pop_size >= fit.shape[0]:
        counts = dominance_sum(samples, costs)
    else:
        # Past some number of dominators, a sample has no share to give. A few points show that of
        # most samples, which the rest of the search then skips.
        few = fit.shape[0] // _SCREENING_DIVISOR
        counts = dominance_sum(samples, costs[:few])
        counts = counts + dominance_sum(
            _only(samples, shares[counts.clamp(min=1)] != 0), costs[few:]
        )
    weights = shares[counts]
    return dominance_sum(-costs, _only(-samples, weights != 0), weights) * (sides.prod() / n_sample)


def _only(rows: Tensor, is_kept: Tensor) -> Tensor:
    """A search skips rows of NaN."""
    return switch(is_kept[:, None], [torch.nan, rows])


def _shares(count: int, removed: int | Tensor, like: Tensor) -> Tensor:
    """For i from 0 to `count`, what a sample gives to each of its i dominators.

    That is 1 / i of it, times the chance that the other i - 1 are removed too.
    """
    dtype = torch.promote_types(like.dtype, torch.float32)
    i = torch.arange(1, count + 1, dtype=dtype, device=like.device)
    chances = ((removed - i[:-1]) / (count - i[:-1])).cumprod(0)
    return torch.cat([i.new_zeros(1), i.new_ones(1), chances / i[1:]])
