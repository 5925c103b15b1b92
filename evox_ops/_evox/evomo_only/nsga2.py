"""Keeps failures behind all successes in EvoMO's NSGA-II selection."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..costs import able_to_hold_nan, as_real, has_succeeded

_Selection = tuple[Tensor, Tensor, Tensor, Tensor, Tensor | None]


def nd_environmental_selection(
    theirs: Callable[..., _Selection], x: Tensor, f: Tensor, topk: int, cv: Tensor | None = None
) -> _Selection:
    """A failure's violation becomes infinite, since this and the mating sort by violation first."""
    if cv is not None:
        is_known = has_succeeded(f).view(-1, *[1] * (cv.dim() - 1))
        cv = able_to_hold_nan(cv).where(is_known, torch.inf)
    return theirs(x, f, topk, cv)


def crowding_distance(theirs: Callable[..., Tensor], costs: Tensor, mask: Tensor | None) -> Tensor:
    """Leaves failures out: one would make a range infinite, and all shares of it 0 or NaN."""
    is_real = has_succeeded(costs)
    return theirs(as_real(costs), is_real if mask is None else mask & is_real)
