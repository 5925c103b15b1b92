"""SIBEA (Zitzler, Brockhoff and Thiele, 2007), with no matrix of samples by points."""

from typing import Any

import torch
from torch import Tensor

from .._ops.reduce import nanmin
from .._ops.search import dominance_sum
from .failures import blank_failures

# EvoMO's choices, which decide what the samples are.
_SAMPLES, _SEED, _LEAST_SIDE = 1_000_000, 42, 1e-6


def exclusive_samples(self: Any, fit: Tensor, ref: Tensor) -> Tensor:
    """How many samples of the box below `ref` each point dominates alone."""
    costs = blank_failures(fit)
    corner = nanmin(costs, 0).values
    generator = torch.Generator(fit.device).manual_seed(_SEED)
    unit_samples = torch.rand(_SAMPLES, fit.shape[1], device=fit.device, generator=generator)
    samples = unit_samples * (ref - corner + _LEAST_SIDE) + corner
    is_exclusive = dominance_sum(samples, costs) == 1
    # A search skips rows of NaN, and nearly all are.
    return dominance_sum(-costs, samples.neg().where(is_exclusive[:, None], torch.nan)).float()
