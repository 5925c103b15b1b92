"""Small runs of EvoX's algorithms, and what to measure in them."""

import pytest
import torch

from tests.support.checks import operators_called

evox = pytest.importorskip("evox")
numerical = pytest.importorskip("evox.problems.numerical")

DIMENSIONS, OBJECTIVES, POPULATION = 12, 3, 40
# Neither is a short binary fraction, so an inexact clamp oversteps them.
LOWER, UPPER = 0.1, 0.9

# The operators that a generation of each algorithm calls.
BREEDING = {"simulated_binary", "polynomial_mutation"}
BY_TOURNAMENT = BREEDING | {"_fair_tournament", "non_dominate_rank", "lexsort"}
GUIDED = BREEDING | {"nanmin", "nearest", "randint", "_take_rows"}
DIFFERENTIAL = {"randint", "differential_trial", "_keep_better"}
SINGLE_OBJECTIVE = {
    "PSO": {"swarm_step", "_keep_better", "clamp"},
    **dict.fromkeys(["DE", "ODE", "JaDE", "SHADE"], DIFFERENTIAL),
    "CSO": {"clamp"},
}
ALGORITHMS = SINGLE_OBJECTIVE | {
    "NSGA2": BY_TOURNAMENT | {"_crowded_selection", "crowding_distance"},
    "NSGA3": BY_TOURNAMENT | {"nearest", "_take_rows"},
    "RVEA": GUIDED,
    "RVEAa": GUIDED | {"non_dominate_rank", "nanmax", "clamp"},
    "HypE": BY_TOURNAMENT | {"dominance_sum", "clamp"},
    "MOEAD": BREEDING | {"clamp"},
}


class Bowl(evox.core.Problem):
    """The optimum is outside the box, so the points press against its walls."""

    def evaluate(self, points):
        return (points - 1).square().sum(-1)


class Recorder(evox.core.Monitor):
    def __init__(self):
        super().__init__()
        self.points = []

    def post_ask(self, points):
        self.points.append(points.clone())


class Flaky(evox.core.Problem):
    """A share of the evaluations give `failure`, in some or all of their objectives."""

    def __init__(self, failure, share):
        super().__init__()
        self.problem = numerical.DTLZ2(DIMENSIONS, OBJECTIVES)
        self.failure, self.share = failure, share

    def evaluate(self, points):
        costs = self.problem.evaluate(points)
        is_hit = torch.rand_like(costs) < 0.7
        return costs.masked_fill(is_hit & (torch.rand(len(costs), 1) < self.share), self.failure)


def make_workflow(name, monitor=None, problem=None, population=POPULATION):
    bounds = torch.full((DIMENSIONS,), LOWER), torch.full((DIMENSIONS,), UPPER)
    build = getattr(evox.algorithms, name)
    if name in SINGLE_OBJECTIVE:
        algorithm, problem = build(population, *bounds), Bowl()
    else:
        options = {"n_sample": 200} if name == "HypE" else {}
        algorithm = build(population, OBJECTIVES, *bounds, **options)
        problem = problem or numerical.DTLZ2(DIMENSIONS, OBJECTIVES)
    return evox.workflows.StdWorkflow(algorithm, problem, monitor)


def distance_to_front(costs):
    """DTLZ2's front lies on the unit sphere. RVEA marks vacant places with NaN."""
    return (costs.norm(dim=-1) - 1).nanmean()


def score(workflow):
    costs = workflow.algorithm.fit
    return float(costs.min() if costs.dim() == 1 else distance_to_front(costs))


def share_outside_bounds(recorder):
    points = torch.cat(recorder.points)
    return float((~((points >= LOWER) & (points <= UPPER))).any(-1).float().mean())


def run(workflow, generations, step=None):
    """Returns the score before and after."""
    workflow.init_step()
    first = score(workflow)
    workflow.step()  # PSO's buffers start out aliased, which would compile a graph of its own.
    for _ in range(generations - 1):
        (step or workflow.step)()
    return first, score(workflow)


def our_operators_in(function):
    prefix = "evox_ops::"
    return {name.removeprefix(prefix) for name in operators_called(function) if prefix in name}
