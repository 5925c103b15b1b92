"""No gene's draw tells anything of another's. Each check is shown to fail on a planted copy."""

import pytest
import torch

import evox_ops
from tests.families.variation.statistics import are_independent

SHAPE = (16, 64, 128)


def crossover(zeros):
    first, _ = evox_ops.simulated_binary(torch.cat([zeros + 1, zeros - 1], -2), 1, 2).chunk(2, -2)
    return first.clamp(-2, 2).floor() + 9 * (first == 1)


def mutation(zeros):
    result = evox_ops.polynomial_mutation(zeros, -1, 1, SHAPE[-1] / 2, 2)
    return (2 * result).floor() + 9 * (result == 0)


def trial(zeros):
    x = torch.cat([zeros + 1, zeros], -2)
    return evox_ops.differential_trial(x, 0 * x[..., :1].long(), 1, 0.5, 0, 1).chunk(2, -2)[1]


def swarm(zeros):
    return evox_ops.swarm_step(zeros, zeros, zeros + 1, zeros - 1, 0, 2, 2, -2, 2).x.floor()


def tournament(zeros):
    return evox_ops.tournament([zeros[..., :4]], SHAPE[-1])


def assert_independent(first, second):
    assert are_independent(first, second)
    is_planted = torch.rand(first.shape, device=first.device) < 0.05
    assert not are_independent(first, first.where(is_planted, second))


@pytest.mark.parametrize("labels_for", [crossover, mutation, trial, swarm, tournament])
def test_genes_rows_sets_and_calls_are_independent(labels_for, device):
    zeros = torch.zeros(SHAPE, device=device)
    labels = labels_for(zeros)
    assert_independent(labels, labels_for(zeros))
    # A block has four words, and a tile of the CPU's 8 rows.
    for dim, lag in [(2, 1), (2, 2), (2, 4), (2, 64), (1, 1), (1, 8), (0, 1), (0, 8)]:
        assert_independent(*labels.unflatten(dim, (-1, 2, lag)).unbind(dim + 1))


@pytest.mark.parametrize("labels_for", [crossover, mutation, trial, swarm, tournament])
def test_samples_of_a_vmap_are_independent(labels_for, device):
    zeros = torch.zeros(2, *SHAPE, device=device)
    assert_independent(*torch.vmap(labels_for, randomness="different")(zeros))


def test_neighbouring_seeds_are_independent(device):
    """Shards take such seeds."""
    zeros, one = torch.zeros(2, *SHAPE, device=device), torch.ones((), device=device)
    seeds = torch.tensor([2**40, 2**40 + 1], device=device)
    moved, _ = torch.ops.evox_ops._swarm_step(seeds, zeros, zeros, *[one] * 5, 0 * one, 2 * one)
    assert_independent(*(4 * moved).floor())
