"""Keeps failed evaluations out of the ideal points and ranges that EvoX's selections scale by.

One failure would make those NaN or infinite, and with them every other point's score.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .ranking import non_dominate_rank


def has_succeeded(costs: Tensor) -> Tensor:
    """A mask of the rows, which broadcasts to `costs`."""
    return costs.isfinite().all(-1, keepdim=True)


def rank_failures_last(x: Tensor) -> Tensor:
    """For RVEAa, which keeps only the first front, and measures its angles."""
    return non_dominate_rank(x.where(has_succeeded(x), torch.nan))


def guard_hypervolume(theirs: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A point at +inf dominates none of HypE's samples."""

    def cal_hv(fit: Tensor, ref: Tensor, pop_size: int, n_sample: int) -> Tensor:
        return theirs(fit.where(has_succeeded(fit), torch.inf), ref, pop_size, n_sample)

    return cal_hv


def hype_init_step(self: Any) -> None:
    """HypE's first step. Its reference point, which stays, lies 20% beyond the worst cost."""
    self.fit = self.evaluate(self.pop)
    worst = self.fit.where(has_succeeded(self.fit), -torch.inf).max()
    self.ref = torch.where(worst.isfinite(), worst * 1.2, self.ref)
