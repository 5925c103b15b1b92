"""Runs of either library's algorithms on problems whose costs fail, are negated or are coarse."""

import inspect
from importlib import import_module

import pytest
import torch

from ..workflows import evox, numerical

DIMENSIONS, OBJECTIVES, POPULATION = 8, 3, 28

# Those whose selection the patch replaces.
SELECTING = [
    *(("evox", name) for name in ("NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE", "MOEAD")),
    *(
        ("evomo", name)
        for name in ("NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE", "LMOCSO", "GDE3", "SIBEA")
    ),
]


class Study(evox.core.Problem):
    """Gives `report(costs, generation)`, which is the true costs by default. Refuses a NaN."""

    def __init__(self, true_costs, report=lambda costs, generation: costs):
        super().__init__()
        self.true_costs, self.report, self.generation = true_costs, report, 0

    def evaluate(self, points):
        assert points.isfinite().all()
        return self.report(self.true_costs(points), self.generation)


def dtlz2(points):
    return numerical.DTLZ2(DIMENSIONS, OBJECTIVES).evaluate(points)


def failing(failure, generations, rows=slice(None)):
    def report(costs, generation):
        if generation in generations:
            costs[rows] = failure
        return costs

    return report


def build(library, name, **options):
    """An algorithm, given those of the usual options that it takes."""
    kind = getattr(pytest.importorskip(f"{library}.algorithms"), name)
    usual = {
        "pop_size": POPULATION,
        "n_objs": OBJECTIVES,
        "lb": torch.zeros(DIMENSIONS),
        "ub": torch.ones(DIMENSIONS),
        "n_sample": 300,
    }
    taken = inspect.signature(kind).parameters
    return kind(**{key: value for key, value in (usual | options).items() if key in taken})


def evolve(algorithm, study, generations, library="evox", **options):
    """Returns the algorithm as the workflow left it."""
    workflows = import_module(f"{library}.workflows")
    kind = workflows.StdWorkflow if library == "evox" else workflows.UnifiedWorkflow
    workflow = kind(algorithm, study, **options)
    workflow.init_step()
    for study.generation in range(1, generations + 1):
        workflow.step()
    return workflow.algorithm


def assert_nears_the_front(library, name, report, **options):
    """Judges the points by their true costs. Random ones lie 0.5 beyond the unit sphere."""
    generations = 12 if name == "MOEAD" else 20
    algorithm = evolve(build(library, name), Study(dtlz2, report), generations, **options)
    is_present = ~algorithm.pop.isnan().all(1)
    assert algorithm.fit[is_present].isfinite().all()
    assert POPULATION / 3 < is_present.sum() <= POPULATION * (2 if name == "RVEAa" else 1)
    assert dtlz2(algorithm.pop[is_present]).norm(dim=1).median() < 1.25
    return algorithm
