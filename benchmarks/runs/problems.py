"""DTLZ2 for the peers that take arrays, and the quality of any side's final costs."""

from importlib import import_module
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import evox_ops

from ..families.generations.case import Case
from ..rows import Function

Array = NDArray[Any]

# EvoX's defaults, which every peer is given: the distribution index of crossover and mutation,
# and RVEA's rate of penalty and frequency of adaptation.
DISTRIBUTION_INDEX = 20.0
PENALTY_RATE, ADAPTATION_FREQUENCY = 2.0, 0.1
_FRONT_POINTS = 5000


def dtlz2(objectives: int) -> Function:
    def evaluate(points: Array) -> Array:
        angles, offsets = (
            points[:, : objectives - 1] * (np.pi / 2),
            points[:, objectives - 1 :] - 0.5,
        )
        costs = np.empty((len(points), objectives), points.dtype)
        costs[:, 0] = 1 + np.einsum("ij,ij->i", offsets, offsets)
        # In float32 a right angle has a negative cosine, which would reward far points.
        costs[:, 1:] = np.maximum(np.cos(angles), 0)
        np.cumprod(costs, axis=1, out=costs)
        costs[:, :-1] *= np.sin(angles)
        return np.ascontiguousarray(costs[:, ::-1])

    return evaluate


def reference_vectors(case: Case) -> Array:
    """Those that EvoX takes for this population."""
    sampling = import_module("evox.operators.sampling")
    vectors: Array = sampling.uniform_sampling(case.population, case.objectives)[0].double().numpy()
    return vectors


def quality(final_costs: Any) -> float:
    """The best cost, or for several objectives the IGD to DTLZ2's front. Less is better."""
    costs = torch.from_numpy(np.asarray(final_costs).astype(np.float64))
    if costs.dim() < 2:
        return float(costs.min())
    generator = torch.Generator().manual_seed(0)
    normal = torch.randn(_FRONT_POINTS, costs.shape[1], dtype=costs.dtype, generator=generator)
    front = torch.nn.functional.normalize(normal.abs())
    # RVEA marks its empty places with NaN.
    return float(evox_ops.nearest(front, costs[costs.isfinite().all(1)])[0].mean())
