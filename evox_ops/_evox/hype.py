"""HypE (Bader and Zitzler, 2011), with no matrix of samples by points."""

from typing import Any

import torch
from torch import Tensor

from .._ops.elementwise import switch
from .._ops.reduce import nanmax, nanmin
from .._ops.search import dominance_sum
from .failures import blank_failures

_SCREENING_DIVISOR = 8


def init_step(self: Any) -> None:
    """The first step. The reference point, which stays, lies 20% beyond the worst cost."""
    self.fit = self.evaluate(self.pop)
    worst = nanmax(blank_failures(self.fit).flatten()).values
    self.ref = torch.where(worst.isfinite(), worst * 1.2, self.ref)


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
