"""Patched runs, in float32 and on their own random numbers, find fronts as good as EvoX's."""

import statistics

import pytest
import torch

import evox_ops

from .workflows import evox, numerical

POPULATION, OBJECTIVES, GENERATIONS = 55, 3, 250
# With few variables, most runs get past the local fronts of DTLZ1 and DTLZ3.
DIMENSIONS = 4
# There, RVEA's median over ten seeds varies by a factor of two from one ten to the next.
SEEDS = {("RVEA", "DTLZ1"): 200, ("RVEA", "DTLZ3"): 200}


def while_loop(condition, body, state):
    """`torch.while_loop`, which would compile EvoX's NSGA-III anew in every generation."""
    while condition(*state):
        state = body(*state)
    return state


def igd_of_a_run(name, problem, seed):
    torch.manual_seed(seed)
    # RVEAa gives up half of its places at `max_gen`, so the run stops just before.
    options = {"NSGA3": {}, "HypE": {"n_sample": 500}}.get(name, {"max_gen": GENERATIONS + 1})
    bounds = torch.zeros(DIMENSIONS), torch.ones(DIMENSIONS)
    algorithm = getattr(evox.algorithms, name)(POPULATION, OBJECTIVES, *bounds, **options)
    workflow = evox.workflows.StdWorkflow(algorithm, problem)
    workflow.init_step()
    for _ in range(GENERATIONS):
        workflow.step()
    return float(evox_ops.nearest(problem.pf(), workflow.algorithm.fit).distances.mean())


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["DTLZ1", "DTLZ2", "DTLZ3", "DTLZ4"])
@pytest.mark.parametrize("name", ["NSGA3", "RVEA", "RVEAa", "HypE"])
def test_median_igd_is_within_5_percent_of_unpatched(name, problem, monkeypatch):
    seeds = range(SEEDS.get((name, problem), 10))

    def median_igd():
        return statistics.median(igd_of_a_run(name, instance, seed) for seed in seeds)

    instance = getattr(numerical, problem)(DIMENSIONS, OBJECTIVES)
    monkeypatch.setattr(torch, "while_loop", while_loop)
    unpatched = median_igd()
    with evox_ops.patch_evox():
        patched = median_igd()
    print(f"{name} on {problem}: IGD {unpatched:.4f} unpatched, {patched:.4f} patched")
    assert patched <= 1.05 * unpatched
