"""Patched runs, in float32 and on their own random numbers, end no worse than EvoX's.

With `-s`, each comparison prints its medians and its p-value.
"""

import statistics

import pytest
import torch

import evox_ops
from evox_ops._ops import variation

from .workflows import evox, numerical

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("eager_control_flow")]

SEEDS = range(30)
# Each algorithm's population and generations. MOEA/D breeds one point at a time.
MULTI = dict.fromkeys(["NSGA2", "NSGA3", "RVEA", "RVEAa", "HypE"], (28, 100)) | {"MOEAD": (15, 40)}
SINGLE = dict.fromkeys(["PSO", "DE", "ODE", "JaDE", "SHADE", "SaDE", "CoDE"], (40, 100))
# With few variables, these short runs get near enough to a front for selection to matter.
FRONT_VARIABLES, OBJECTIVES, BOWL_VARIABLES = 5, 3, 10
HALF_WIDTHS = {"Sphere": 10.0, "Ackley": 32.0, "Rosenbrock": 5.0}

COMPARISONS = [
    *((name, problem) for name in MULTI for problem in ("DTLZ1", "DTLZ2", "DTLZ7")),
    *((name, problem) for name in SINGLE for problem in HALF_WIDTHS),
]
# Bonferroni's correction: equally good sides fail the whole study on one set of seeds in twenty.
LEVEL = 0.05 / len(COMPARISONS)


def finished(algorithm, problem, generations):
    workflow = evox.workflows.StdWorkflow(algorithm, problem)
    workflow.init_step()
    for _ in range(generations):
        workflow.step()
    return workflow


def igd(name, problem_name):
    population, generations = MULTI[name]
    problem = getattr(numerical, problem_name)(FRONT_VARIABLES, OBJECTIVES)
    # RVEAa gives up half of its places at `max_gen`, so the run stops just before.
    options = {"max_gen": generations + 1} if "RVEA" in name else {}
    options |= {"n_sample": 500} if name == "HypE" else {}
    bounds = torch.zeros(FRONT_VARIABLES), torch.ones(FRONT_VARIABLES)
    algorithm = getattr(evox.algorithms, name)(population, OBJECTIVES, *bounds, **options)
    costs = finished(algorithm, problem, generations).algorithm.fit
    return float(evox_ops.nearest(problem.pf(), costs).distances.mean())


def least_cost(name, problem_name):
    population, generations = SINGLE[name]
    # In a box centred on the optimum, ODE's mirror images would never win.
    half = torch.full((BOWL_VARIABLES,), HALF_WIDTHS[problem_name])
    algorithm = getattr(evox.algorithms, name)(population, -0.8 * half, 1.2 * half)
    algorithm = finished(algorithm, getattr(numerical, problem_name)(), generations).algorithm
    return float(algorithm.global_best_fit if name == "PSO" else algorithm.fit.min())


def scores(name, problem):
    for seed in SEEDS:
        torch.manual_seed(seed)
        yield (igd if name in MULTI else least_cost)(name, problem)


def chance_of_losing_so_often(ours, theirs):
    """Mann and Whitney's one-sided test, by the normal approximation. A NaN of ours loses."""
    losses = sum(0.5 if a == b else not a < b for a in ours for b in theirs)
    pairs = len(ours) * len(theirs)
    spread = (pairs * (len(ours) + len(theirs) + 1) / 12) ** 0.5
    return statistics.NormalDist(pairs / 2, spread).cdf(pairs - losses + 0.5)


def p_value(name, problem):
    unpatched = [*scores(name, problem)]
    with evox_ops.patch_evox():
        patched = [*scores(name, problem)]
    p = chance_of_losing_so_often(patched, unpatched)
    theirs, ours = statistics.median(unpatched), statistics.median(patched)
    print(f"\n{name} on {problem}: {theirs:.4g} unpatched, {ours:.4g} patched, p = {p:.3g}")
    return p


@pytest.mark.parametrize(("name", "problem"), COMPARISONS)
def test_patched_runs_are_no_worse(name, problem):
    assert p_value(name, problem) > LEVEL


def test_study_finds_a_crossover_that_does_nothing(monkeypatch):
    cross = variation.simulated_binary
    monkeypatch.setattr(variation, "simulated_binary", lambda x, pro_c, dis_c: cross(x, 0, dis_c))
    assert p_value("NSGA2", "DTLZ1") < LEVEL


def test_study_finds_a_weight_that_is_a_fifth_too_large(monkeypatch):
    def trial(x, donors, weight, *rest):
        return variation.differential_trial(x, donors, 1.2 * weight, *rest)

    monkeypatch.setattr("evox_ops._evox.evox_only.differential.differential_trial", trial)
    assert p_value("DE", "Sphere") < LEVEL
