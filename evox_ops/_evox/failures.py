"""Keeps failed evaluations out of the ideal points and ranges that the selections scale by.

One failure would make those NaN or infinite, and with them every other point's score.
"""

import torch
from torch import Tensor

from .._ops.reduce import nanmin, reduce


def has_succeeded(costs: Tensor) -> Tensor:
    """A mask of the rows."""
    return reduce(costs.abs(), "max", -1) < torch.inf


def blank_failures(costs: Tensor) -> Tensor:
    """Fills the failed rows with NaN, which our searches and `nanmin` skip."""
    return costs.where(has_succeeded(costs)[:, None], torch.nan)


def from_ideal(costs: Tensor) -> Tensor:
    """Moves the origin to the least value of each objective, and blanks the failed rows."""
    costs = blank_failures(costs)
    return costs - nanmin(costs, 0).values
