"""Small functions that EvoX's algorithms share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._ops import random
from ..branches import is_at_hand
from ..costs import nan_as_worst

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def min_by(values: list[Tensor], keys: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The first row with the least key, and that key. A NaN loses."""
    points, costs = torch.cat(values), nan_as_worst(torch.cat(keys))
    row = costs.argmin()
    if is_at_hand(row):
        return points[row], costs[row]
    return points[row[None]][0], costs[row[None]][0]


def tournament_selection(n_round: int, fitness: Tensor, tournament_size: int = 2) -> Tensor:
    """The best of each round's entrants, who are drawn with replacement. A NaN loses."""
    entrants = torch.randint(len(fitness), (n_round, tournament_size), device=fitness.device)
    return entrants.gather(1, nan_as_worst(fitness)[entrants].argmin(1, keepdim=True))[:, 0]


def randint(
    theirs: Callable[..., Tensor],
    low: Any,
    high: Any,
    size: Any,
    dtype: Any = None,
    device: torch.device | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """`evox_ops.randint`, or EvoX's for the dtypes and sizes that only it takes."""
    dtypes = [bound.dtype for bound in (low, high) if isinstance(bound, Tensor)]
    is_ours = (
        (dtype is None or dtype in _INTEGERS)
        and all(bound in _INTEGERS for bound in dtypes)
        and isinstance(size, (tuple, list))
        and not any(isinstance(length, Tensor) for length in size)
    )
    return (random.randint if is_ours else theirs)(low, high, size, dtype, device, generator)
