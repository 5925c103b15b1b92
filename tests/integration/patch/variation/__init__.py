"""The patch's crossovers, mutations and tournaments, and the steps that are built on them."""

from importlib import metadata

import pytest
import torch

import evox_ops
from tests.families.variation.statistics import are_alike

from ..workflows import evox

STEPPED = ["PSO", "DE", "ODE", "JaDE", "SHADE"]

needs_evox_1_4 = pytest.mark.skipif(
    metadata.version("evox").startswith("1.3."),
    reason="its binary crossover compares normal numbers, and its SHADE never learns",
)

crossover, mutation = evox.operators.crossover, evox.operators.mutation
selection = evox.operators.selection


def on_both_sides(function):
    """What it gives with the patch and without, from one seed."""
    torch.manual_seed(1)
    with evox_ops.patch_evox():
        ours = function()
    torch.manual_seed(1)
    return ours, function()


def assert_rows_alike(ours, theirs):
    """Compares each column's distribution, and a mixture's, which shows how they go together."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    samples = [x.double().view(len(x), -1) for x in (ours, theirs)]
    assert all(x.isfinite().all() for x in samples)
    mixture = torch.linspace(1, 2, samples[0].shape[1], dtype=torch.float64)[:, None]
    # A value that many rows share must not be told apart by its last bits.
    samples = [torch.cat([x, x @ mixture], 1).add(1e-4 / 7).round(decimals=3).T for x in samples]
    assert [i for i, pair in enumerate(zip(*samples, strict=True)) if not are_alike(*pair)] == []


def bowl(points):
    return (points - 0.25).square().sum(-1)


def standalone(name, count=20, genes=4, evaluate=bowl, **options):
    """A single-objective algorithm in [-2, 2], evaluated once and with no workflow."""
    ub = torch.full((genes,), 2.0)
    algorithm = getattr(evox.algorithms, name)(count, -ub, ub, **options)
    algorithm.evaluate = evaluate
    algorithm.pop = torch.rand(count, genes) * 2 - 1
    algorithm.fit = evaluate(algorithm.pop)
    return algorithm
