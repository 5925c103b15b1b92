"""MOEA/D (Zhang and Li, 2007), where any success replaces a failure."""

import torch
from torch import Tensor

from ..costs import nan_as_worst

_PENALTY = 5


def pbi(f: Tensor, w: Tensor, z: Tensor) -> Tensor:
    """How far each point is along its line from `z`, plus a penalty for its distance from that."""
    direction, offset = w / torch.linalg.vector_norm(w, dim=1, keepdim=True), f - z
    along = (offset * direction).sum(1)
    aside = torch.linalg.vector_norm(offset.addcmul(along[:, None], direction, value=-1), dim=1)
    return nan_as_worst(along.add(aside, alpha=_PENALTY))


def lower_ideal(a: Tensor, b: Tensor) -> Tensor:
    """Its `minimum`, with which one NaN would be the ideal point for good."""
    return torch.fmin(a, b)
