"""Patched runs, in float32 and on their own random numbers, find fronts as good as EvoX's."""

import statistics

import pytest
import torch

import evox_ops

from .workflows import evox, numerical

POPULATION, OBJECTIVES, SEEDS = 55, 3, 10
# With few variables, the runs get past the local fronts of DTLZ1 and DTLZ3. Until they do, the
# seed matters far more than 5%.
DIMENSIONS = 4
GENERATIONS = {"NSGA3": 250, "RVEA": 750, "RVEAa": 250, "HypE": 250}


def while_loop(condition, body, state):
    """`torch.while_loop`, which would compile EvoX's NSGA-III anew in every generation."""
    while condition(*state):
        state = body(*state)
    return state


def igd_of_a_run(name, problem, seed):
    torch.manual_seed(seed)
    # RVEAa vacates half of its population at `max_gen`, so the run stops just before.
    options = {"NSGA3": {}, "HypE": {"n_sample": 500}}.get(name, {"max_gen": GENERATIONS[name] + 1})
    bounds = torch.zeros(DIMENSIONS), torch.ones(DIMENSIONS)
    algorithm = getattr(evox.algorithms, name)(POPULATION, OBJECTIVES, *bounds, **options)
    workflow = evox.workflows.StdWorkflow(algorithm, problem)
    workflow.init_step()
    for _ in range(GENERATIONS[name]):
        workflow.step()
    return float(evox_ops.nearest(problem.pf(), workflow.algorithm.fit).distances.mean())


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["DTLZ1", "DTLZ2", "DTLZ3", "DTLZ4"])
@pytest.mark.parametrize("name", ["NSGA3", "RVEA", "RVEAa", "HypE"])
def test_median_igd_is_within_5_percent_of_unpatched(name, problem, monkeypatch):
    def median_igd():
        return statistics.median(igd_of_a_run(name, instance, seed) for seed in range(SEEDS))

    instance = getattr(numerical, problem)(DIMENSIONS, OBJECTIVES)
    monkeypatch.setattr(torch, "while_loop", while_loop)
    unpatched = median_igd()
    with evox_ops.patch_evox():
        patched = median_igd()
    print(f"{name} on {problem}: IGD {unpatched:.4f} unpatched, {patched:.4f} patched")
    assert patched <= 1.05 * unpatched
